"""The cron engine against a daemon that wakes every minute and looks at the clock."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.policy.schedule import firings, parse_schedule

MINUTE = timedelta(minutes=1)
CLOCK_CHANGES = [
    ("Europe/Berlin", "2031-03-30 2031-10-26"),
    ("Australia/Lord_Howe", "2024-04-07 2024-10-06"),  # half an hour
    ("Antarctica/Troll", "2024-03-31 2024-10-27"),  # two hours
    ("Pacific/Chatham", "2024-04-07 2024-09-29"),  # at a quarter to
    ("America/Havana", "2024-03-10 2024-11-03"),  # at midnight
    ("America/Nuuk", "2024-03-31 2024-10-27"),  # up to midnight
    ("America/St_Johns", "2010-03-14 2010-11-07"),  # back across midnight
    ("Africa/Sao_Tome", "2018-01-01 2019-01-01"),  # as the year turns
    ("Pacific/Apia", "2011-12-30"),  # a whole day
    ("Asia/Kathmandu", "2024-02-29"),
]
MINUTES = {"*": range(60), "*/20": [0, 20, 40], "0": [0], "1,30": [1, 30], "45-59/7": [45, 52, 59], "0-59": range(60)}
HOURS = {"*": range(24), "*/2": range(0, 24, 2), "0": [0], "1": [1], "2": [2], "1-3": [1, 2, 3], "0,23": [0, 23]}
DAYS = {"*": range(32), "*/2": range(1, 32, 2), "1,7,30": [1, 7, 30]}
WEEKDAYS = {"*": range(8), "sun": [7], "5-6": [5, 6], "*/2": [7, 2, 4, 6]}


def daemon(fields, zone, start, end):
    minute, hour, day, weekday = fields
    both = all if "*" in (day[0], weekday[0]) else any

    def matches(wall):
        on_day = both([wall.day in DAYS[day], wall.isoweekday() in WEEKDAYS[weekday]])
        return on_day and wall.minute in MINUTES[minute] and wall.hour in HOURS[hour]

    reached = start.astimezone(zone).replace(tzinfo=None)
    for step in range(1, (end - start) // MINUTE + 1):
        instant = start + step * MINUTE
        wall = instant.astimezone(zone).replace(tzinfo=None)
        new = [reached + each * MINUTE for each in range(1, (wall - reached) // MINUTE + 1)]
        if any(map(matches, [wall] if "*" in (minute[0], hour[0]) else new)):
            yield instant
        reached = max(reached, wall)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(
    st.tuples(*(st.sampled_from(list(field)) for field in (MINUTES, HOURS, DAYS, WEEKDAYS))),
    st.sampled_from([(zone, day) for zone, days in CLOCK_CHANGES for day in days.split()]),
    st.integers(0, 2 * 86400),
)
def test_firings_agree_with_a_daemon_around_odd_clock_changes(fields, change, asked):
    zone, start = ZoneInfo(change[0]), datetime.fromisoformat(change[1]).replace(tzinfo=UTC) - timedelta(days=1)
    end, asked_at = start + timedelta(days=2), start + timedelta(seconds=asked)
    cron = parse_schedule("{} {} {} * {}".format(*fields) + f"; tz={zone}")
    expected = list(daemon(fields, zone, start, end))

    *inside, beyond = firings(cron, start, len(expected) + 1)
    assert inside == expected
    assert beyond > end
    assert all(cron.before(later) == earlier for earlier, later in pairwise([*expected, beyond]))
    assert cron.after(asked_at) == next(each for each in (*expected, beyond) if each > asked_at)
    assert cron.count(asked_at, end) == sum(each > asked_at for each in expected)
