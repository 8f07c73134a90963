"""The judge, on arrays, and the bound, on right and wrong kernels."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from planting import search, target
from torch_properties.compare.judge import Expectation, judge
from torch_properties.compare.tolerance import Tolerance
from torch_properties.findings.bench import Bench
from torch_properties.worker.client import InProcess
from torch_strategies.accuracy import ACCUMULATING, ELEMENTWISE
from torch_strategies.codec import decode
from torch_strategies.dtype import FLOATS, float32

nan, inf = np.nan, np.inf
# Cases at the edge of what the bounds and references allow, in which torch is right.
RIGHT = [json.loads(line) for line in Path(__file__).with_name("right_answers.jsonl").read_text().splitlines()]


def verdict(got, expected, accuracy=ELEMENTWISE, inputs=(), dtype=float32, **options):
    tolerance = accuracy and Tolerance(accuracy, dtype, 1, [np.array(x) for x in inputs], pointwise=not inputs)
    with np.errstate(all="ignore"):
        return judge(dtype.round(got), dtype, Expectation(np.array(expected, float)), lambda: tolerance, **options)


@pytest.mark.parametrize(("got", "expected"), [(nan, 1), (1, nan), (inf, -inf), (inf, nan), (inf, 1e30), (1e-30, 0)])
def test_these_differ(got, expected):
    assert verdict([1, got], [1, expected]).wrong.tolist() == [False, True]


@pytest.mark.parametrize(
    ("got", "expected", "informative"),
    [([nan], [nan], False), ([], [], False), ([nan, 2], [nan, 2], True), ([inf], [1e39], True)],
)
def test_only_some_agreements_are_informative(got, expected, informative):
    found = verdict(got, expected)
    assert found.wrong is None and found.informative == informative


def test_the_sign_of_zero_counts_only_when_promised():
    assert verdict([0.0], [-0.0], None).wrong is None
    assert verdict([0.0], [-0.0], None, signed_zero=True).wrong.all()


@given(st.sampled_from(FLOATS), st.floats(1e-3, 1e3))
def test_an_ulp_passes_and_a_hundred_do_not(dtype, value):
    assert verdict([value * (1 + dtype.eps)], [value], dtype=dtype).wrong is None
    assert verdict([value * (1 + 100 * dtype.eps)], [value], dtype=dtype).wrong.all()


def test_overflow_on_the_way_excuses_a_sum_but_not_one_function():
    assert verdict([inf], [3e38], ACCUMULATING.but(degree=1), [[3e38, 3e38]]).wrong is None
    assert verdict([inf], [3e38], ELEMENTWISE, [[3e38, 3e38]]).wrong.all()


def test_another_order_of_summation_is_no_alarm(monkeypatch):
    def backwards(a, b, right=torch.mm):
        return right(a.flip(1), b.flip(0))

    monkeypatch.setattr(torch, "mm", backwards)
    found = search("torch.mm", "reference", cases=600, dtypes=["float32", "bfloat16", "float16"])
    assert not found.findings and found.tally.informative > 0.8 * found.tally.cases


@pytest.mark.parametrize("saved", RIGHT, ids=lambda saved: f"{saved['case']['op']}-{saved['property']}")
def test_a_right_answer_at_the_edge_is_no_alarm(saved):
    case = decode(saved["case"])
    assert Bench(InProcess(), target(case.op, saved["property"])).run(case) is None


def test_a_softmax_that_flushes_small_values_is_caught(monkeypatch):
    def flushing(x, *args, right=torch.softmax, **options):
        return (y := right(x, *args, **options)).masked_fill(y < 1e-6, 0)

    monkeypatch.setattr(torch, "softmax", flushing)
    assert search("torch.softmax", "reference", cases=400, dtypes=["float32"]).findings
