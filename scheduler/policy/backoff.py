"""How long to wait before trying the same thing again. Lengths here are seconds."""

from random import Random

from agents.outcomes import PROVIDER_BUSY, Outcome
from scheduler.policy.situation import Bounds, Situation

# With a deadline to meet, attempts are worth more than speed: the waits grow by this factor instead of doubling.
PACED_GROWTH = 8
PACED_JITTER = 0.25
FIRST_LOSS_WAIT = 2.0


def longest_wait(bounds: Bounds, earlier_waits: int, growth: int = 2) -> float:
    return min(bounds.base.total_seconds() * growth ** min(earlier_waits, 64), bounds.cap.total_seconds())


def back_off(situation: Situation) -> tuple[float, float]:
    """The shortest and the longest wait after the failure that just happened."""
    earlier = situation.tried[:-1]
    longest = longest_wait(situation.bounds, len(earlier))
    if situation.failure is Outcome.INTERRUPTED:
        return 0, 0
    if situation.failure is Outcome.LOST and all(each.outcome is not Outcome.LOST for each in earlier):
        return 0, min(longest, FIRST_LOSS_WAIT)
    if situation.bounds.deadline is None:
        return 0, longest
    # Each remaining attempt gets an equal share of the window, so that no one wait uses up the others' time.
    left = situation.attempts_left
    share = (
        max(situation.slack - (left - 1) * situation.expected_duration.total_seconds(), situation.slack / left) / left
    )
    if situation.failure not in PROVIDER_BUSY or not earlier:
        return 0, min(longest, share)
    paced = min(longest_wait(situation.bounds, len(earlier), PACED_GROWTH), share)
    return paced * (1 - PACED_JITTER), paced


def draw_wait(situation: Situation, floor: float, usual: tuple[float, float], rng: Random) -> float:
    """A wait in the usual range, but spread out above `floor` and early enough for the deadline."""
    shortest, longest = max(usual[0], floor), usual[1]
    if floor:
        spread = max(floor / 4, min(situation.bounds.base.total_seconds(), 5))
        longest = max(longest, floor + min(spread, situation.bounds.cap.total_seconds()))
    # Stop short of the last moment, as a worker takes a little while to pick the run up.
    longest = min(longest, floor + (situation.slack - floor) * 0.8)
    return rng.uniform(max(floor, min(shortest, longest * (1 - PACED_JITTER))), longest)
