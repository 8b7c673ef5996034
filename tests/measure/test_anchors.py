import random

from dse.measure.anchors import Anchors
from dse.space.records import Point, Trial


class Machine:
    """Stands in for a runner. An entrant is its true time."""

    slowdown, readings = 1.0, 0

    def time(self, entrant, problem):
        self.readings += 1
        return entrant * self.slowdown


def weighed(machine, slowdowns):
    anchors, rng = Anchors(machine), random.Random(0)
    for machine.slowdown in slowdowns:
        true_ms = rng.uniform(1, 1.05)
        yield true_ms, anchors.weigh(true_ms, Trial(Point(), Point(), "ok", true_ms * machine.slowdown))


def test_times_from_slow_and_fast_moments_come_out_on_one_scale():
    trials = list(weighed(Machine(), [1.3, 1.0, 1.5, 1.1] * 10))
    scales = [trial.steady_ms / true_ms for true_ms, trial in trials]
    assert max(scales) / min(scales) < 1.01
    assert max(trial.time_ms for _, trial in trials) > 1.5  # the measurement itself is kept


def test_a_steady_machine_is_rarely_read():
    machine = Machine()
    assert {trial.slowdown for _, trial in weighed(machine, [1.0] * 200)} == {1.0}
    assert machine.readings < 40
