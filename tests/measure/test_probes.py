import random

from dse.measure.probes import Probes
from dse.space.expression import Expression
from dse.space.records import Point


def test_probes_keep_to_any_divisor_and_leave_the_other_sizes_odd():
    rng = random.Random(0)
    for divisor in [1, 3, 8, 100, 2048, *(rng.randint(2, 5000) for _ in range(30))]:
        tuned = Point(m=64, k=divisor * rng.randint(1, 4))
        probes = Probes(["m", "k"], tuned, [Expression(f"k % {divisor} == 0")])
        found = [*probes.nearby(), *probes.ladder("k")]
        assert all(probe["k"] % divisor == 0 and probe != tuned for probe in found)
        assert any(probe["m"] % 2 for probe in found)
        assert max(probe["k"] for probe in found) > tuned["k"]


def test_sizes_that_are_tied_move_together():
    probes = Probes(["m", "n"], Point(m=32, n=32), [Expression("m == n")])
    assert {"m": 33, "n": 33} in probes.nearby()
    assert all(probe["m"] == probe["n"] for probe in probes.ladder("m"))


def test_a_kernel_for_one_size_gets_no_probe():
    probes = Probes(["n"], Point(n=100), [Expression("n == 100")])
    assert (probes.nearby(), list(probes.ladder("n")), probes.zeros()) == ([], [], {})
