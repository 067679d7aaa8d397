"""OpenAI's Batch API, for chat completions and Responses. Requests and results are files."""

from collections.abc import Container
from datetime import UTC, datetime
from urllib.parse import quote

from pydantic_core import to_json

from agents.attempt.outcomes import Failure, Outcome
from agents.batches.api import ENVELOPE, BatchApi, id_of, without_streaming
from agents.batches.spool import Capacity, Spool, Upload
from agents.batches.values import CallId, Found, Result, Sought, Status
from agents.meter.protocols.answer import Json, count_in
from agents.meter.protocols.request import ModelRequest
from agents.meter.upstream import LONGEST_SILENCE, Outgoing
from agents.models.errors import classify

VERSION = "/v1"
KEY = "cronwise_batch"  # in its metadata
ENDINGS = ("completed", "failed", "expired", "cancelled")
NEVER_TRIED = ("batch_expired", "batch_cancelled")


class FileBatches(BatchApi):
    ROOT = "/batches"
    CURSOR = "after"
    CAPACITY = Capacity(50_000, 200_000_000 - ENVELOPE)
    SEPARATOR = b"\n"

    def entry(self, call: CallId, request: ModelRequest) -> bytes:
        body = without_streaming(request)
        return to_json({"custom_id": str(call), "method": "POST", "url": VERSION + request.PATH, "body": body})

    async def prepare(self, spool: Spool, key: str) -> str:
        await super().prepare(spool, key)
        return id_of(await self.connection.ask("POST", "/files", _form(spool, key), LONGEST_SILENCE))

    async def create(self, spool: Spool, key: str, path: str, upload_id: str) -> str:
        batch = {"input_file_id": upload_id, "endpoint": VERSION + path, "completion_window": "24h"}
        body = Outgoing(to_json(batch | {"metadata": {KEY: key}}))
        return await self._create(body, lambda: body.sent_at is not None)

    async def find(self, sought: Sought, others: Container[str]) -> Found:
        async for status in self._made_during(sought):
            if status.key == sought.key:
                return Found(status.id)
        return Found()

    def _status_of(self, described: Json) -> Status:
        files = described.get("output_file_id"), described.get("error_file_id")
        return Status(
            id=id_of(described),
            created_at=datetime.fromtimestamp(described["created_at"], UTC),
            path=described["endpoint"].removeprefix(VERSION),
            size=count_in(described, "request_counts", "total"),
            answered=count_in(described, "request_counts", "completed"),
            has_ended=described["status"] in ENDINGS,
            is_cancelling=described["status"] in ("cancelling", "finalizing"),
            key=str((described.get("metadata") or {}).get(KEY, "")),
            files=tuple(str(file) for file in files if file),
            failure=_failure_of(described) if described["status"] == "failed" else None,
        )

    def _result_of(self, line: Json) -> Result:
        call, response, error = CallId.read(line["custom_id"]), line.get("response") or {}, line.get("error") or {}
        status, request_id = int(response.get("status_code") or 200), str(response.get("request_id") or "")
        if status == 200 and response.get("body"):
            return Result(call, response["body"], request_id=request_id)
        if error.get("code") in NEVER_TRIED:
            return Result(call)
        return Result(call, None, classify(status, {}, response.get("body") or error, datetime.now(UTC)), request_id)

    def _results_at(self, status: Status) -> list[str]:
        return [f"{_file_address(file)}/content" for file in status.files]

    def _stored_at(self, status: Status | None, upload_id: str) -> list[str]:
        files = [upload_id, *(status.files if status else ())]
        return [_file_address(file) for file in files if file]


def _file_address(file: str) -> str:
    return f"/files/{quote(file, safe='')}"


def _form(spool: Spool, key: str) -> Upload:
    """No line of JSON starts with dashes, so none can pass for the boundary."""
    head = (
        f'--{key}\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nbatch\r\n'
        f'--{key}\r\nContent-Disposition: form-data; name="file"; filename="cronwise-{key}.jsonl"\r\n'
        "Content-Type: application/jsonl\r\n\r\n"
    )
    return Upload(head.encode(), spool, f"\n\r\n--{key}--\r\n".encode(), f"multipart/form-data; boundary={key}")


def _failure_of(described: Json) -> Failure:
    if errors := (described.get("errors") or {}).get("data"):
        return classify(200, {}, errors[0], datetime.now(UTC))
    return Failure(Outcome.TRANSIENT, "The provider gave no reason.")
