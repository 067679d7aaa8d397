"""The short chaos run, and the checker against histories that it must refuse."""

import ast
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from benchmarks.chaos import bulk_checker, checker, guards
from benchmarks.chaos.bulk_checker import Ask, BulkChecker, BulkEvidence, ProviderBatch
from benchmarks.chaos.checker import Checker, Evidence
from benchmarks.chaos.trial import run_trial

T0 = datetime(2030, 3, 4, 12, tzinfo=UTC)


def found(problems):
    return {kind: lines for kind, lines in problems.items() if lines}


@pytest.mark.processes
@pytest.mark.parametrize(("stack", "faults"), [("scaled", 16), ("embedded", 14)])
def test_no_period_is_lost_doubled_or_left_open_by_one_fault_of_each_kind(stack, faults, tmp_path, require):
    if stack == "scaled":
        require("postgres"), require("redis-server")
    findings = run_trial(tmp_path, stack, faults, seed=1)
    if found(findings.problems).keys() == {"too little tried"}:  # a busy machine starved one kind of job
        (tmp_path / "again").mkdir()
        findings = run_trial(tmp_path / "again", stack, faults, seed=1)
    assert (found(findings.problems), findings.faults.total()) == ({}, faults)


@pytest.mark.processes
def test_the_checker_finds_doubled_effects_when_the_once_guard_is_removed(tmp_path):
    findings = run_trial(tmp_path, "embedded", 13, seed=1, without="once")
    assert any("had its effect" in problem for problem in findings.problems["doubled"])


@pytest.mark.parametrize("guard", guards.GUARDS)
def test_each_guard_can_be_removed_from_a_copy(guard, tmp_path):
    guards.copy_product(tmp_path, guard)
    for name, *_ in guards.GUARDS[guard]:
        assert ast.dump(ast.parse((tmp_path / name).read_text())) != ast.dump(
            ast.parse((guards.SOURCE / name).read_text())
        )


def test_a_patch_that_no_longer_applies_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setitem(guards.GUARDS, "gone", [("scheduler/beat/ticking.py", "a line that was rewritten", "")])
    with pytest.raises(guards.StalePatch, match=r"scheduler/beat/ticking\.py"):
        guards.copy_product(tmp_path, "gone")


@pytest.mark.parametrize("module", [checker, bulk_checker])
def test_the_checker_imports_only_the_standard_library(module):
    nodes = list(ast.walk(ast.parse(Path(module.__file__).read_text())))
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names


def sound_evidence():
    """A minutely job that missed two periods, and ran the third at its second attempt."""
    at, period = T0.isoformat(), ("job", T0)
    run = {"id": 1, "job": "job", "period": at, "first_period": at, "periods": 1, "status": "success", "output": 2}
    run |= {"reason": "done", "summary": "", "started_at": at, "finished_at": at, "cost_usd": 0.5, "deliveries": []}
    run["presumed_usd"] = 0.5
    run["attempts"] = [{"outcome": "lost"}, {"outcome": "ok"}]
    first, last = ((T0 - timedelta(minutes=n)).isoformat() for n in (2, 1))
    gap = run | {"id": 2, "period": last, "first_period": first, "periods": 2, "status": "missed", "attempts": []}
    return Evidence(
        {
            "settings": {"monthly_budget_usd": 1},
            "jobs": {"job": {"cron": "* * * * *", "function": "work.perform", "max_attempts": 5}},
        },
        saved_at=T0 - timedelta(seconds=150),
        until=T0,
        runs=[run, gap | {"started_at": None, "cost_usd": 0, "presumed_usd": 0}],
        executions=[(period, "key")] * 2,
        effects=[period],
        bills=[],
        posts=[],
    )


@pytest.mark.parametrize(
    ("damage", "kinds"),
    [
        (lambda evidence: None, set()),
        (lambda evidence: evidence.runs.pop(), {"lost"}),
        (lambda evidence: evidence.runs[1].update(periods=1), {"lost"}),
        (lambda evidence: evidence.effects.clear(), {"lost"}),
        (lambda evidence: evidence.runs[1].update(periods=3), {"doubled"}),
        (lambda evidence: evidence.runs.append(evidence.runs[1]), {"doubled"}),
        (lambda evidence: evidence.executions.append(evidence.executions[0]), {"doubled"}),
        (lambda evidence: evidence.registry["jobs"]["job"].update(max_attempts=1), {"doubled"}),
        (lambda evidence: evidence.runs[0].update(status="running", finished_at=None), {"left open"}),
        (lambda evidence: evidence.runs[0].update(output=1), {"wrong verdict"}),
        (lambda evidence: evidence.bills.append(("job", 0.6)), {"wrong spend"}),
        (lambda evidence: evidence.runs[0].update(cost_usd=1.01, presumed_usd=1.01), {"wrong spend"}),
        (lambda evidence: evidence.runs[0].update(presumed_usd=0.4), {"wrong spend"}),
        (lambda evidence: evidence.registry["jobs"]["job"].update(budget_usd=0.4), {"wrong spend"}),
    ],
)
def test_the_checker_names_each_kind_of_damage(damage, kinds):
    evidence = sound_evidence()
    damage(evidence)
    assert found(Checker(evidence).problems()).keys() == {*kinds, "too little tried"}


def at(seconds):
    return (T0 + timedelta(seconds=seconds)).isoformat()


def ask(key, seconds, answer=None, batch="", custom_id=""):
    return Ask(("job", key), T0.timestamp() + seconds, answer, batch, custom_id)


def sound_bulk_evidence():
    """A batch answered the first item, and was cancelled. The second was done live."""
    batch = {"id": "one", "state": "collected", "cancel_at": at(10), "ended_at": at(12)}
    run = {
        "job": "job",
        "status": "success",
        "finished_at": at(20),
        "items": {"total": 2},
        "batch": {"batches": [batch]},
    }
    run["output"] = [{"key": key, "status": "success", "output": f"for {key}"} for key in "12"]
    run["calls"] = [
        {"item": key, "batch": start == 0, "started_at": at(start), "outcome": "ok"}
        for key, start in (("1", 0), ("2", 0), ("2", 13))
    ]
    return BulkEvidence(
        {"job": ["1", "2"]},
        [run],
        [ask("1", 1, "for 1", "one", "a"), ask("2", 1, None, "one", "b"), ask("2", 14, "for 2")],
        [ProviderBatch("one", T0.timestamp() + 11, cancelled=True)],
        finished={("job", "2"): T0.timestamp() + 15},
    )


def submit_again(evidence, seconds, custom_id, on_record=True):
    evidence.asks.append(ask("2", seconds, None, "two", custom_id))
    evidence.batches.append(ProviderBatch("two", T0.timestamp() + 13, cancelled=False))
    if on_record:
        evidence.runs[0]["batch"]["batches"].append({"id": "two", "state": "collected"})


def ask_again_live(evidence, reserved_at, sent_at):
    evidence.runs[0]["calls"].append({"item": "1", "batch": False, "started_at": at(reserved_at), "outcome": "ok"})
    evidence.asks.append(ask("1", sent_at, "again"))


AGAIN, TWICE, WRONG, OPEN = (
    "finished items asked for again",
    "batches submitted twice",
    "wrong outputs",
    "batches left open",
)


@pytest.mark.parametrize(
    ("damage", "kinds"),
    [
        (lambda evidence: None, set()),
        (lambda evidence: submit_again(evidence, 12, "c"), set()),
        (lambda evidence: ask_again_live(evidence, reserved_at=11, sent_at=11), set()),
        (lambda evidence: ask_again_live(evidence, reserved_at=11, sent_at=13), set()),
        (lambda evidence: ask_again_live(evidence, reserved_at=9, sent_at=11), {AGAIN}),
        (lambda evidence: ask_again_live(evidence, reserved_at=13, sent_at=13), {AGAIN}),
        (lambda evidence: evidence.asks.append(ask("1", 13, "after it was collected")), {AGAIN}),
        (lambda evidence: evidence.asks.append(ask("2", 16, "after it had finished")), {AGAIN}),
        (lambda evidence: submit_again(evidence, 12, "b"), {TWICE}),
        (lambda evidence: submit_again(evidence, 2, "c"), {TWICE}),
        (lambda evidence: submit_again(evidence, 12, "c", on_record=False), {TWICE}),
        (lambda evidence: evidence.runs[0]["output"][0].update(output="for 2"), {WRONG}),
        (lambda evidence: evidence.runs[0]["output"][0].update(output=None), {WRONG}),
        (lambda evidence: evidence.runs[0]["output"][0].update(status="left"), {WRONG}),
        (lambda evidence: evidence.runs[0]["output"].reverse(), {WRONG}),
        (lambda evidence: setattr(evidence.batches[0], "ended_at", None), {OPEN}),
        (lambda evidence: evidence.runs[0]["batch"]["batches"][0].update(state="out"), {OPEN}),
        (lambda evidence: evidence.runs[0]["calls"][0].update(outcome=None), {OPEN}),
    ],
)
def test_the_checker_of_items_and_batches_names_each_kind_of_damage(damage, kinds):
    evidence = sound_bulk_evidence()
    damage(evidence)
    assert found(BulkChecker(evidence).problems()).keys() == kinds
