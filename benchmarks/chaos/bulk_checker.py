"""Compares the runs that have items or batches with what the provider saw. It imports nothing from the product."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

Json = dict[str, Any]
Subject = tuple[str, str]  # a job's name, and the key of an item. A single prompt's is empty
Problems = Iterator[str]
OVER = ("collected", "not_made")  # the provider never loses a batch, so none may end as lost


@dataclass
class Ask:
    """A call that reached the provider."""

    subject: Subject
    at: float  # in a batch, when that was created
    answer: str | None  # None if it was not answered
    batch: str = ""
    custom_id: str = ""


@dataclass
class ProviderBatch:
    id: str
    ended_at: float | None
    cancelled: bool


@dataclass
class BulkEvidence:
    keys: dict[str, list[str]]  # of each job's items, in order
    runs: list[Json]  # from `cronwise runs --json`
    asks: list[Ask]
    batches: list[ProviderBatch]
    finished: dict[Subject, float]  # when an item was first seen to be finished, while its run was open


class BulkChecker:
    def __init__(self, evidence: BulkEvidence) -> None:
        self.evidence = evidence
        self.runs = {run["job"]: run for run in evidence.runs if run["job"] in evidence.keys}
        self.batches = {batch.id: batch for batch in evidence.batches}
        self.records = [(job, batch) for job, run in self.runs.items() for batch in _batches_of(run)]
        self.recorded = {batch["id"]: batch for _, batch in self.records}
        self.asks: dict[Subject, list[Ask]] = defaultdict(list)
        for ask in sorted(evidence.asks, key=lambda ask: ask.at):
            self.asks[ask.subject].append(ask)

    def problems(self) -> dict[str, list[str]]:
        return {
            "finished items asked for again": [*self._asked_after_finishing(), *self._asked_after_a_batch_answered()],
            "batches submitted twice": list(self._submitted_twice()),
            "wrong outputs": list(self._wrong_outputs()),
            "batches left open": list(self._left_open()),
        }

    def settled(self) -> bool:
        return not any(self._left_open())

    def exercised(self) -> dict[str, int]:
        """A run in which any of these is zero proves too little."""
        outputs = {result["output"] for run in self.runs.values() for result in _results_of(run)} - {None}
        used = Counter((bool(ask.subject[1]), bool(ask.batch)) for ask in self.evidence.asks if ask.answer in outputs)
        unanswered = {ask.batch for ask in self.evidence.asks if ask.batch and ask.answer is None}
        return {
            "items done live": used[True, False],
            "items done in batches": used[True, True],
            "single prompts done in batches": used[False, True],
            "batches with calls unanswered": len(unanswered),
        }

    def figures(self) -> dict[str, int]:
        crashed = [run for run in self.runs.values() if any(each["outcome"] == "lost" for each in run["attempts"])]
        return {
            "items and single prompts": sum(map(len, self.evidence.keys.values())),
            **self.exercised(),
            "of such runs, those that lost an attempt": len(crashed),
            "those that ended partial": sum(run["status"] == "partial" for run in self.runs.values()),
            "batches created": len(self.batches),
            "batches cancelled": sum(batch.cancelled for batch in self.batches.values()),
        }

    def _asked_after_finishing(self) -> Problems:
        """A worker that was frozen may still send a call that it had reserved before."""
        for (job, key), seen_at in self.evidence.finished.items():
            asks = self.asks[job, key]
            if not any(ask.at > seen_at for ask in asks):
                continue
            if len(asks) > sum(at < seen_at for at in self._reserved_at((job, key))):
                yield f"{_name((job, key))} had finished, and was asked for again."

    def _asked_after_a_batch_answered(self) -> Problems:
        """Only a run that has given up on a batch may reserve another call, and only until it has been collected."""
        for subject, asks in self.asks.items():
            paid = next((ask for ask in asks if ask.batch and ask.answer), None)
            if not paid or paid is asks[-1]:
                continue
            record = self.recorded.get(paid.batch)
            again = asks[asks.index(paid) + 1]
            reserved_at = max((at for at in self._reserved_at(subject) if at <= again.at), default=-math.inf)
            if not (record and _seconds(record["cancel_at"]) <= reserved_at <= _seconds(record["ended_at"])):
                yield f"{_name(subject)} was answered in {paid.batch}, and was asked for again."

    def _reserved_at(self, subject: Subject) -> list[float]:
        job, key = subject
        return [_seconds(call["started_at"]) for call in self.runs[job]["calls"] if str(call["item"] or "") == key]

    def _submitted_twice(self) -> Problems:
        sent = Counter(ask.custom_id for ask in self.evidence.asks if ask.batch)
        yield from (f"The call {custom_id} was submitted {n} times." for custom_id, n in sent.items() if n > 1)
        yield from (f"{batch} is on no run's record." for batch in self.batches.keys() - self.recorded.keys())
        for subject, asks in self.asks.items():
            for earlier, later in pairwise(ask for ask in asks if ask.batch):
                if later.at < (self.batches[earlier.batch].ended_at or math.inf):
                    yield f"{_name(subject)} was in two open batches at once."

    def _wrong_outputs(self) -> Problems:
        for job, run in self.runs.items():
            if not run["finished_at"] or not (results := _results_of(run)):
                continue
            if [result["key"] for result in results] != self.evidence.keys[job]:
                yield f"{job} does not have the items of its list, in their order."
            for result in results:
                subject, status = (job, result["key"]), result["status"]
                if status == "success" and result["output"] not in {ask.answer or "?" for ask in self.asks[subject]}:
                    yield f"{_name(subject)} has an output that was no answer to it: {result['output']}"
                elif status == "failed" or (status == "left" and run["status"] == "success"):
                    yield f"{_name(subject)} is {status}, in a run that is {run['status']}."

    def _left_open(self) -> Problems:
        yield from (f"{batch.id} is open at the provider." for batch in self.batches.values() if not batch.ended_at)
        yield from (f"A batch of {job} is {each['state']}." for job, each in self.records if each["state"] not in OVER)
        for job, run in self.runs.items():
            if any(call["batch"] and not call["outcome"] for call in run["calls"]):
                yield f"{job} still has money reserved for a batch."


def _batches_of(run: Json) -> list[Json]:
    return run["batch"]["batches"] if run["batch"] else []


def _results_of(run: Json) -> list[Json]:
    if run["items"]:
        return run["output"]
    return [{"key": "", "status": "success", "output": run["output"]}] if run["status"] == "success" else []


def _seconds(instant: str | None) -> float:
    return datetime.fromisoformat(instant).timestamp() if instant else math.inf


def _name(subject: Subject) -> str:
    job, key = subject
    return f"Item {key} of {job}" if key else job
