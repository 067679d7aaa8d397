"""How times, money, statuses and outputs look on a page."""

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from pydantic_core import from_json

from agents.text import durations
from reports.batch_report import AWAITED, reserved_by_run
from reports.models import Approval, Batch, Run, Trigger
from reports.progress import count_items
from reports.render import approvals, wording
from reports.render.markdown import to_html

register = template.Library()
register.filter("dollars", wording.dollars)
register.filter("spend", wording.spend)
register.filter("estimate", wording.estimate)
register.filter("tokens", wording.tokens)
register.filter("exact_dollars", wording.exact_dollars)
LONGEST_SHOWN = 200_000
# Each has a shape of its own, so that status never rests on colour.
SIGNS = {
    "good": {"success": "check_circle", "ok": "check_circle", "sent": "check_circle", "resolved": "check_circle"},
    "bad": {"failed": "cancel", "failing": "cancel", "dead_lettered": "block", "open": "error", "held": "front_hand"},
    "warn": {
        "late": "alarm",
        "no_worker": "person_off",
        "idle": "do_not_disturb_on",
        "missed": "event_busy",
        "partial": "timelapse",
        "new": "new_releases",
        "recurring": "repeat",
        "review": "rate_review",
        "approval": "approval",
        "rejected": "thumb_down",
        "slowed": "hourglass_top",
    },
    "busy": {"running": "play_circle", "waiting": "schedule", "pending": "schedule"},
    "calm": {
        "paused": "pause_circle",
        "resumed": "play_circle",
        "suspended": "pause_circle",
        "unanswered": "timer_off",
        "done": "task_alt",
        "retired": "archive",
        "skipped": "skip_next",
        "cancelled": "stop_circle",
        "muted": "notifications_off",
        "dismissed": "do_not_disturb_on",
        "closed": "task_alt",
        "left": "radio_button_unchecked",
        "not_made": "block",
    },
}
LOOKS = {word: (tone, sign) for tone, signs in SIGNS.items() for word, sign in signs.items()} | {
    "nothing_to_report": ("good", "check_circle"),
    "unchanged": ("good", "check_circle"),
    "approved": ("good", "thumb_up"),
    "collected": ("good", "check_circle"),
    "given_up": ("warn", "timer_off"),
}
SPELLINGS = {"ok": "OK", "dead_lettered": "Dead-lettered"}


@register.filter
def words(name: str) -> str:
    return SPELLINGS.get(name) or name.replace("_", " ").capitalize()


@register.filter
def badge(word: str) -> SafeString:
    """Any other word is the outcome of an attempt that failed."""
    tone, sign = LOOKS.get(word, LOOKS["failed"])
    icon = format_html('<span class="material-symbols-outlined" aria-hidden="true">{}</span>', sign)
    return format_html('<span class="cw-badge {}">{}{}</span>', tone, icon, words(word))


@register.filter
def run_badge(run: Run) -> SafeString:
    return badge("idle" if run.idle else run.status)


@register.filter
def batch_badge(batch: Batch) -> SafeString:
    if batch.state in AWAITED:
        return badge("waiting")
    return badge("given_up" if batch.cancelled_at and batch.state == Batch.State.COLLECTED else batch.state)


@register.filter
def with_item_figures(runs: Sequence[Run]) -> Sequence[Run]:
    """Gives each run of a list the counts of its items, and the parts of its spend that are not confirmed."""
    count_items(runs)
    reserved = reserved_by_run(runs)
    for run in runs:
        vars(run).update(reserved_usd=reserved[run.pk], only_presumed_usd=max(run.presumed_usd - reserved[run.pk], 0))
    return runs


@register.filter
def trigger_mark(run: Run) -> str:
    """For a run that the schedule did not start."""
    return "" if run.trigger == Trigger.SCHEDULE else format_html('<span class="cw-mark">{}</span>', words(run.trigger))


@register.filter
def is_for_another_day(run: Run) -> bool:
    """Whether the day on which it ended leaves its period in doubt."""
    return not run.finished_at or timezone.localdate(run.finished_at) != timezone.localdate(run.period)


@register.filter
def heading(opening: str, brief: bool = False) -> SafeString:
    """A delivery's kind and title, from the start of its message."""
    message = from_json(opening, allow_partial="trailing-strings")
    kind = words(message.get("kind", ""))
    title = "" if brief else message.get("title", "")[:200]
    return format_html('<span class="cw-mark {}">{}</span> {}', kind.lower(), kind, title)


@register.filter
def roughly(length: timedelta | None) -> str:
    return "" if length is None else durations.roughly(length)


@register.filter
def since(end: datetime, start: datetime) -> timedelta:
    return end - start


@register.filter
def when(at: datetime | None, precision: str = "minutes") -> str:
    if not at:
        return ""
    local, today = timezone.localtime(at), timezone.localdate()
    near = {0: "Today", 1: "Tomorrow", -1: "Yesterday"}.get((local.date() - today).days)
    day = near or f"{local.day} {local:%b}" + (f" {local.year}" if abs((local.date() - today).days) > 300 else "")
    return _time(at, f"{day} {local.time().isoformat(precision)}")


@register.filter
def relative(at: datetime | None) -> str:
    if not at:
        return ""
    ahead = at - timezone.now()
    seconds = round(abs(ahead.total_seconds()))
    step = 1 if seconds < 60 else 60 if seconds < 36_000 else 3600 if seconds < 172_800 else 86_400
    length = durations.format_duration(timedelta(seconds=round(seconds / step) * step))
    return _time(at, "now" if not seconds else f"in {length}" if ahead > timedelta() else f"{length} ago")


@register.filter
def verbatim(value: Any) -> SafeString:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    more = f"\n\n[{len(text) - LONGEST_SHOWN:,} more characters]" if len(text) > LONGEST_SHOWN else ""
    return format_html('<pre class="cw-verbatim">\n{}{}</pre>', text[:LONGEST_SHOWN], more)


@register.filter
def exact_arguments(approval: Approval) -> SafeString:
    """Never cut short, since they are what a person agrees to."""
    return format_html('<pre class="cw-verbatim" tabindex="0">\n{}</pre>', approvals.exact_arguments(approval))


@register.filter
def prose(value: Any) -> SafeString:
    if not isinstance(value, str) or len(value) > LONGEST_SHOWN:
        return verbatim(value)
    return format_html('<div class="cw-prose">{}</div>', to_html(value))


def _time(at: datetime, text: str) -> SafeString:
    exact = f"{timezone.localtime(at):%Y-%m-%d %H:%M:%S %Z}"
    return format_html('<time datetime="{}" title="{}">{}</time>', at.isoformat(), exact, text)
