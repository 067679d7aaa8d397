from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.policy.missed import GRACE, CatchUp, Gap, catch_up, gap_between
from scheduler.policy.schedule import At, Every, firings, parse_schedule

START = datetime(2031, 3, 29, tzinfo=UTC)
HOURLY = parse_schedule("@hourly")
POLICIES = ["latest", "skip", "all", "merge"]


def hour(number):
    return START + timedelta(hours=number)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_period_that_is_a_little_late_runs(policy):
    assert catch_up(HOURLY, START, START + GRACE, policy, 10) == CatchUp((START,), None, None, hour(1))


@pytest.mark.parametrize(
    ("policy", "now", "run", "missed", "merged"),
    [
        ("latest", 5.5, [5], Gap(START, hour(4), 5), None),
        ("skip", 5.5, [], Gap(START, hour(5), 6), None),
        ("skip", 5, [5], Gap(START, hour(4), 5), None),
        ("all", 5.5, [3, 4, 5], Gap(START, hour(2), 3), None),
        ("all", 2.5, [0, 1, 2], None, None),
        ("merge", 5.5, [5], None, Gap(START, hour(5), 6)),
    ],
)
def test_each_policy_runs_what_it_says(policy, now, run, missed, merged):
    expected = CatchUp(tuple(map(hour, run)), missed, merged, hour(int(now) + 1))
    assert catch_up(HOURLY, START, hour(now), policy, 3) == expected


def test_skip_drops_a_late_one_shot_but_never_an_interval():
    assert catch_up(At(START), START, hour(9), "skip", 1) == CatchUp((), Gap(START, START, 1), None, None)
    assert catch_up(Every(timedelta(hours=1)), START, hour(9), "skip", 1) == CatchUp((START,), None, None, None)


def test_ten_years_of_minutes_are_counted_exactly():
    end = START + timedelta(days=3653)
    minutely = parse_schedule("* * * * *; tz=Europe/Berlin")
    assert gap_between(minutely, START, end) == Gap(START, end, 3653 * 1440 + 1)
    assert gap_between(minutely, end, START) is None


def test_an_interval_is_counted_in_whole_steps():
    assert gap_between(Every(timedelta(hours=2)), START, hour(5)) == Gap(START, hour(4), 3)


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(["*/20 * * * *", "0,30 1-3 * * *", "30 2 * * *"]),
    st.integers(0, 4 * 86400),
    st.sampled_from(POLICIES),
    st.integers(1, 12),
)
def test_every_period_is_accounted_for_once(expression, outage, policy, limit):
    cron = parse_schedule(f"{expression}; tz=Europe/Berlin")
    periods = firings(cron, START, 300)
    now = periods[0] + timedelta(seconds=outage)
    due = [period for period in periods if period <= now]

    result = catch_up(cron, due[0], now, policy, limit)

    missed = due[: len(due) - len(result.run)]
    assert list(result.run) == due[len(missed) :]
    assert result.next_due == periods[len(due)]
    if result.merged:
        assert (result.merged, result.missed) == (Gap(due[0], due[-1], len(due)), None)
    else:
        assert result.missed == (Gap(missed[0], missed[-1], len(missed)) if missed else None)
