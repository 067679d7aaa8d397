from random import Random

from benchmarks.simulation.baselines import Celery
from benchmarks.simulation.cronwise import Cronwise
from benchmarks.simulation.engine import play


def test_the_simulation_repeats_and_the_policy_beats_plain_back_off_within_its_bounds():
    ours, again, theirs = (play(make(Random(0)), "Moving peak", 0, jobs=3) for make in (Cronwise, Cronwise, Celery))
    assert ours == again
    assert ours.missed < theirs.missed
    assert ours.overshoots == 0
