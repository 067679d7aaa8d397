"""One tick: open what is due, wake workers for it, and clear up after those that died."""

import logging
import time
from datetime import datetime, timedelta

from django.db.models import Max, Min, Q
from django.utils import timezone

from reports.models import Delivery, Run, Status
from scheduler import deadman
from scheduler.models import Job, Presence
from scheduler.policy.missed import GRACE
from scheduler.transitions import recovery
from scheduler.transitions.opening import Opened, open_due
from scheduler.wake import wake, wake_deliveries
from scheduler.workers import lifecycle
from scheduler.workers.database import log_runs

log = logging.getLogger("cronwise.beat")
LONGEST_SLEEP = 1.0
# The first batch is small, so that workers start while the rest is opened.
BATCHES = (100, 300, *[1000] * 4)
BACKLOG_PER_SECOND = 50
LONGEST_GAP_BETWEEN_WAKES = 10.0


class Reminders:
    """Says when to wake a queue: at once for new work, then with growing gaps while nobody takes it."""

    def __init__(self) -> None:
        self.sent: dict[str, tuple[datetime, float, float]] = {}  # the newest work, when, and the gap since

    def due(self, newest: dict[str, datetime]) -> list[str]:
        self.sent = {queue: last for queue, last in self.sent.items() if queue in newest}
        now, ringing = time.monotonic(), []
        for queue, at in newest.items():
            seen, sent_at, gap = self.sent.get(queue, (None, 0.0, 0.0))
            fresh = seen is None or at > seen
            if fresh or now >= sent_at + gap:
                self.sent[queue] = (at, now, 0.9 if fresh else min(gap * 2, LONGEST_GAP_BETWEEN_WAKES))
                ringing.append(queue)
        return ringing

    def note(self, queue: str, at: datetime) -> None:
        self.sent[queue] = (at, time.monotonic(), 0.9)


class Ticker:
    def __init__(self) -> None:
        self.name = f"beat@{lifecycle.worker_name()}"
        self.runs, self.deliveries = Reminders(), Reminders()
        self.chores_due_at = 0.0
        self.interrupted()

    def interrupted(self) -> None:
        """After an outage, live workers get time to renew their leases before any is judged lost."""
        self.working_since: float | None = None

    def tick(self) -> float:
        """Gives the seconds until the next is needed."""
        for size in BATCHES:
            if self._announce(open_due(timezone.now(), size)).jobs < size:
                break
        self.working_since = self.working_since or time.monotonic()
        if time.monotonic() >= self.chores_due_at:
            self.chores_due_at = time.monotonic() + 0.95
            self._each_second()
        return self._remind(timezone.now())

    def _each_second(self) -> None:
        assert self.working_since
        now = timezone.now()
        log_runs(recovery.expire_overdue(now))
        if time.monotonic() > self.working_since + 2 * lifecycle.renewal_seconds():
            log_runs(recovery.recover_lost(now))
        self._announce(open_due(now, BACKLOG_PER_SECOND, backlog=True))
        Presence.sign(self.name, timezone.now())
        deadman.ping()

    def _announce(self, opened: Opened) -> Opened:
        for queue, names in opened.ready.items():
            wake(queue, names)
            self.runs.note(queue, timezone.now())
        return opened

    def _remind(self, now: datetime) -> float:
        waiting = Run.objects.filter(status=Status.WAITING)
        due, later = Q(not_before__lte=now), Q(not_before__gt=now)
        queues = list(
            waiting.values_list("queue").annotate(Max("not_before", filter=due), next=Min("not_before", filter=later))
        )
        for queue in self.runs.due({queue: newest for queue, newest, _ in queues if newest}):
            if queue in Presence.served_queues(now):
                wake(queue, list(waiting.filter(due, queue=queue).values_list("job_name", flat=True)[:10]))
            else:
                recovery.mark_unserved(queue, now)

        labels = Delivery.objects.filter(not_before__isnull=False).values_list("label")
        letters = list(labels.annotate(Max("not_before", filter=due), next=Min("not_before", filter=later)))
        for label in self.deliveries.due({label: newest for label, newest, _ in letters if newest}):
            wake_deliveries(label)

        period = Job.objects.filter(next_due_at__gte=now - GRACE).aggregate(next=Min("next_due_at"))["next"]
        instants = [at for at in (period, *(at for *_, at in (*queues, *letters))) if at]
        soonest = min(instants, default=now + timedelta(seconds=LONGEST_SLEEP))
        # A due job that another beat has locked must not make this one spin.
        return max((soonest - timezone.now()).total_seconds(), 0.02 if soonest < now else 0)
