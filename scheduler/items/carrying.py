"""What a run takes over from an earlier one, so that no item is paid for twice."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from django.db import connection
from django.db.models import Exists, OuterRef, QuerySet, Subquery

from agents.attempt.outcomes import Failure, Outcome
from agents.text.durations import roughly
from reports.models import BatchAnswer, Item, ItemList, Run, Status, Trigger
from scheduler.batches.queries import open_batch_of
from scheduler.jobs.spec import JobSpec, read_spec
from scheduler.models import Replay
from scheduler.policy.batches import look_again
from scheduler.runs.values import Claim

CANCELLING, CANCELLING_SHARE = timedelta(minutes=15), 0.1  # of the window
LONG_LIST = 1000
IN_PROMPT = ("inputs", "attachments")  # of what the items share
# In the database, so that a long list never passes through the worker.
COPY_ITEMS = """
    INSERT INTO reports_item (
        run_id, number, "key", key_is_number, "value", status, carried, reason, model, output, progress, needs_room,
        attempts, run_attempt, why_live, error
    )
    SELECT %(run)s, number, "key", key_is_number, "value",
        CASE WHEN status = 'success' THEN 'success' ELSE 'left' END,
        status = 'success',
        CASE WHEN status = 'success' THEN reason ELSE '' END,
        CASE WHEN status = 'success' THEN model ELSE '' END,
        CASE WHEN status = 'success' THEN output END,
        CASE WHEN %(resumes)s THEN progress ELSE '' END,
        needs_room, 0, 0, '', ''
    FROM reports_item WHERE run_id = %(earlier)s ORDER BY number
"""
COPY_ANSWERS = """
    INSERT INTO reports_batchanswer (run_id, item, turn, provider, model, charge_id, output_limit, body)
    SELECT %(run)s, twin.number, turn, provider, answer.model, charge_id, output_limit, body
    FROM reports_batchanswer answer
    JOIN reports_item was ON was.run_id = answer.run_id AND was.number = answer.item
    JOIN reports_item twin ON twin.run_id = %(run)s AND twin."key" = was."key" AND twin."value" = was."value"
    WHERE answer.run_id = %(earlier)s AND twin.status = 'left'
"""


def wait_for_last_answers(run: Run, now: datetime) -> None:
    """Raises Failure(INPUT_MISSING) while a batch of the period's earlier run is being cancelled, for a while."""
    earlier = _earlier_of_period(run)
    if not (earlier and earlier.finished_at and open_batch_of(earlier.pk)):
        return
    patience = min(CANCELLING, (run.deadline - run.due_at) * CANCELLING_SHARE) if run.deadline else CANCELLING
    if now < earlier.finished_at + patience:
        why = f"The batch of run {earlier.pk} is being cancelled, and has up to {roughly(patience)} to bring answers."
        pause = look_again(earlier.finished_at, now) - now
        raise Failure(Outcome.INPUT_MISSING, why, retry_after=pause.total_seconds())


def list_to_take_up(claim: Claim) -> ItemList | None:
    """A replay has its earlier run's. So has a period that is run again, unless nothing of it is worth keeping."""
    run = claim.run
    if run.replay_id:
        pairs = Replay.objects.filter(pk=run.replay_id).values_list("pairs", flat=True).first() or ()
        earlier = _with_lists().filter(pk__in=[before for before, after in pairs if after == run.pk]).first()
        is_same = earlier and _list_keys(_spec_of(earlier)) == _list_keys(claim.spec)
    else:
        earlier = _earlier_of_period(run)
        is_same = earlier and _source(_spec_of(earlier)) == _source(claim.spec) and _has_results(earlier, claim.spec)
    return ItemList.objects.select_related("run").filter(run=earlier).first() if is_same else None


def run_with_same_items(claim: Claim, *, is_news: bool) -> Run | None:
    """For a list that was read afresh. A period that is run again keeps its results, whatever has been edited.

    An input that gives only what is new gives the same items again until a run succeeds. Without their results, a
    job whose budget is too small for them all would never get past the first ones.
    """
    run = claim.run
    if earlier := _earlier_of_period(run):
        return earlier
    if not is_news or run.has_payload:
        return None
    before = _real_runs(run).filter(period__lt=run.period, has_payload=False).order_by("-period", "-rerun").first()
    if not before or before.status == Status.SUCCESS:
        return None
    return before if _asks_the_same(before, claim.spec) else None


def copy_afresh(earlier: Run, run: Run, numbers: Collection[int]) -> None:
    rows = Item.objects.filter(run=earlier, number__in=numbers).values("number", "key", "key_is_number", "value")
    Item.objects.bulk_create(Item(run_id=run.pk, **row) for row in rows)


def copy_with_results(earlier: Run, claim: Claim) -> None:
    """Those that failed start again. Those that are left resume, if the question is still the same."""
    resumes = _asks_the_same(earlier, claim.spec)
    values = {"run": claim.run.pk, "earlier": earlier.pk, "resumes": resumes}
    with connection.cursor() as cursor:
        cursor.execute(COPY_ITEMS, values)
        if resumes and BatchAnswer.objects.filter(run=earlier).exists():
            _prepare_to_match(earlier)
            cursor.execute(COPY_ANSWERS, values)


def carry_over(earlier: Run, claim: Claim, shared: dict[str, Any]) -> None:
    """To the items that have the same key and the same value."""
    _prepare_to_match(earlier)
    _carry_successes(earlier, claim.run)
    before = ItemList.objects.get(run=earlier).value
    if _asks_the_same(earlier, claim.spec) and all(before[part] == shared[part] for part in IN_PROMPT):
        _carry_unfinished(earlier, claim.run)


def _prepare_to_match(earlier: Run) -> None:
    """If PostgreSQL takes the two lists for short, it compares each item with every other."""
    if connection.vendor == "postgresql" and (earlier.item_count or 0) >= LONG_LIST:
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE reports_item, reports_batchanswer")


def _carry_successes(earlier: Run, run: Run) -> None:
    twin = Item.objects.filter(run=earlier, key=OuterRef("key"), value=OuterRef("value"), status=Item.Status.SUCCESS)
    results = {name: Subquery(twin.values(name)) for name in ("reason", "model", "output")}
    Item.objects.filter(Exists(twin), run=run.pk).update(status=Item.Status.SUCCESS, carried=True, **results)


def _carry_unfinished(earlier: Run, run: Run) -> None:
    """The turns of items that are half done, and the answers that were not read."""
    twin = Item.objects.filter(run=earlier, key=OuterRef("key"), value=OuterRef("value")).exclude(progress="")
    left = Item.objects.filter(Exists(twin), run=run.pk, status=Item.Status.LEFT)
    left.update(progress=Subquery(twin.values("progress")))
    with connection.cursor() as cursor:
        cursor.execute(COPY_ANSWERS, {"run": run.pk, "earlier": earlier.pk})


def _earlier_of_period(run: Run) -> Run | None:
    if run.trigger not in (Trigger.RETRY, Trigger.BACKFILL):
        return None
    return _real_runs(run).filter(period=run.period).order_by("-rerun").first()


def _real_runs(run: Run) -> QuerySet[Run]:
    return _with_lists().filter(job_id=run.job_id).exclude(pk=run.pk).exclude(trigger=Trigger.TRIAL)


def _with_lists() -> QuerySet[Run]:
    return Run.objects.filter(item_count__isnull=False).select_related("definition")


def _has_results(run: Run, spec: JobSpec) -> bool:
    """Any that a run with this spec would keep."""
    items = Item.objects.filter(run=run)
    if items.filter(status=Item.Status.SUCCESS).exists():
        return True
    has_begun = items.exclude(progress="").exists() or BatchAnswer.objects.filter(run=run).exists()
    return has_begun and _asks_the_same(run, spec)


def _asks_the_same(run: Run, spec: JobSpec) -> bool:
    return _question(_spec_of(run)) == _question(spec)


def _spec_of(run: Run) -> JobSpec:
    return read_spec(run.definition.text)


def _list_keys(spec: JobSpec) -> object:
    return spec.each and (spec.each.of, spec.each.key)


def _source(spec: JobSpec) -> object:
    return _list_keys(spec), spec.inputs


def _question(spec: JobSpec) -> object:
    return spec.prompt, spec.system, spec.tools
