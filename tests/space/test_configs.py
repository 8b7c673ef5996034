import itertools
import random

import numpy as np
import pytest

import dse
from dse.space.configs import Configs


def make(params, constraints=(), **more):
    more = {"problem": {"n": int}, "arguments": dict, "reference": "unchecked", **more}
    return dse.Space(name="s", params=params, constraints=constraints, kernel=dse.C("k.c", "k"), **more)


def test_the_listing_is_what_filtering_every_combination_gives():
    rng = random.Random(0)
    for _ in range(60):
        params = {name: rng.sample(range(1, 12), rng.randint(1, 5)) for name in "abcd"}
        forms = ["{} * {} <= 40", "{} % {} != 1", "{} + {} > 5", "n % {} == 0 or {} > 6"]
        constraints = [rng.choice(forms).format(*rng.sample("abcd", 2)) for _ in range(rng.randint(0, 4))]
        space = make(params, constraints)
        configs = Configs(space, {}, {})
        rows = configs.listing.rows[configs.fits(configs.listing.rows, space.problem("n=12"))]
        combinations = [
            dict(zip(params, values, strict=True)) for values in itertools.product(*params.values())
        ]
        wanted = [c for c in combinations if all(eval(text, {"n": 12, **c}) for text in constraints)]
        assert sorted(tuple(configs.config(row).values()) for row in rows) == sorted(
            tuple(c.values()) for c in wanted
        )


def test_millions_of_combinations_are_listed_exactly():
    listing = Configs(make({name: range(13) for name in "abcdef"}, ["a < b < c", "d != e"]), {}, {}).listing
    assert (listing.count, listing.complete) == (286 * 156 * 13, True)


def test_a_space_too_large_to_list_is_sampled():
    space = make({f"p{index}": range(20) for index in range(14)}, ["p0 < p1", "p12 + p13 >= 19"])
    configs = Configs(space, {}, {})
    listing = configs.listing
    assert not listing.complete
    assert configs.valid(listing.rows, space.problem("n=1")).all()
    assert listing.count == pytest.approx(20**10 * 190 * 210, rel=0.05)
    assert np.bincount(listing.rows[:, 7]).min() > 0.04 * len(listing.rows)


def test_an_empty_space_names_the_constraint_that_removed_the_last():
    space = make({"a": [2, 4]}, ["a > 2", "n % a == 0", "a < 100"])
    with pytest.raises(dse.DseError, match='"n % a == 0": it removes the last config for n=6'):
        Configs(space, {}, {}).require_some(space.problem("n=6"))


def test_the_default_is_the_first_that_is_valid():
    space = make(
        {"a": [1, 4, 8]}, ["a <= device.lanes", "n % a == 0"], default=[{"a": 8}, {"a": 4}, {"a": 1}]
    )
    configs = Configs(space, {"device.lanes": 4}, {})
    assert [configs.default(space.problem({"n": n})) for n in (8, 7)] == [{"a": 4}, {"a": 1}]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"constraints": ["wraps > 1"]}, 'unknown name "wraps"; did you mean "warps"'),
        ({"features": {"x": "y", "y": "x"}}, "in a circle"),
        ({"features": {"n": "1"}}, "more than one"),
        ({"default": {"warps": 3}}, "warps cannot be 3"),
        ({"reference": None}, 'reference="unchecked"'),
        ({"problem": {"n": float}}, r"must be int \(a size\) or a list"),
        ({"features": {"f0": "n", **{f"f{i + 1}": f"f{i} + f{i}" for i in range(40)}}}, "terms"),
    ],
)
def test_a_mistake_in_a_space_is_named(more, message):
    with pytest.raises(dse.DseError, match=message):
        make({"warps": [1, 2]}, **more)


def test_a_problem_gets_defaults_and_traits_that_follow():
    fields = {"n": int, "batch": dse.Size(default=1), "dtype": ["fp32", "fp16"]}
    space = make({"a": [1]}, problem=fields | {"out": dse.Trait(["fp32", "fp16"], follows="dtype")})
    assert space.problem("N=3, dtype=FP16") == {"n": 3, "batch": 1, "dtype": "fp16", "out": "fp16"}
    for text, message in [
        ("batch=2", "n is missing"),
        ("n=-1", "whole number"),
        ("n=1,m=2", "unknown field"),
    ]:
        with pytest.raises(dse.DseError, match=message):
            space.problem(text)
