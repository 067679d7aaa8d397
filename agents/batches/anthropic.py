"""Anthropic's Message Batches."""

from collections.abc import Container
from contextlib import aclosing
from datetime import UTC, datetime

from pydantic_core import to_json

from agents.batches.api import ENVELOPE, BatchApi, id_of, without_streaming
from agents.batches.spool import Capacity, Spool, Upload
from agents.batches.values import CallId, Found, Refused, Result, Sought, Status
from agents.meter.protocols.answer import Json
from agents.meter.protocols.messages import MessagesRequest
from agents.meter.protocols.request import ModelRequest
from agents.models.errors import classify


class MessageBatches(BatchApi):
    ROOT = "/messages/batches"
    CURSOR = "after_id"
    CAPACITY = Capacity(100_000, 256_000_000 - ENVELOPE)
    SEPARATOR = b","
    HEADERS = {"anthropic-version": "2023-06-01"}

    def entry(self, call: CallId, request: ModelRequest) -> bytes:
        return to_json({"custom_id": str(call), "params": without_streaming(request)})

    async def create(self, spool: Spool, key: str, path: str, upload_id: str) -> str:
        body = Upload(b'{"requests":[', spool, b"]}")
        return await self._create(body, lambda: body.was_sent)

    async def find(self, sought: Sought, others: Container[str]) -> Found:
        """A batch carries no name of ours, and shows the ids of its calls only once it has ended."""
        may_be_there = False
        async for status in self._made_during(sought):
            if status.size != sought.size or status.id in others:
                continue
            if not status.has_ended:
                may_be_there = True
            elif await self._key_of(status) == sought.key:
                return Found(status.id)
        return Found(may_be_there=may_be_there)

    async def _key_of(self, status: Status) -> str:
        try:
            async with aclosing(self.results(status)) as results:
                first = await anext(results, None)
        except Refused as refusal:
            if refusal.status == 404:  # its owner has just deleted it
                return ""
            raise
        return first.call.key if first and first.call else ""

    def _status_of(self, described: Json) -> Status:
        counts = described["request_counts"]
        return Status(
            id=id_of(described),
            created_at=datetime.fromisoformat(described["created_at"]).astimezone(UTC),
            path=MessagesRequest.PATH,
            size=sum(map(int, counts.values())),
            answered=int(counts["succeeded"]),
            has_ended=described["processing_status"] == "ended",
            is_cancelling=described["processing_status"] == "canceling",
        )

    def _result_of(self, line: Json) -> Result:
        call, result = CallId.read(line["custom_id"]), line["result"]
        match result["type"]:
            case "succeeded":
                return Result(call, result["message"], request_id=str(result["message"].get("id") or ""))
            case "errored":
                failure = classify(200, {}, result["error"], datetime.now(UTC))
                return Result(call, None, failure, str(result["error"].get("request_id") or ""))
        return Result(call)

    def _results_at(self, status: Status) -> list[str]:
        # Not from its results_url, which behind a gateway would take the key to another host.
        return [f"{self._address(status.id)}/results"]

    def _stored_at(self, status: Status | None, upload_id: str) -> list[str]:
        return [self._address(status.id)] if status else []
