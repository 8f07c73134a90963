"""`check` on the kinds of callable, keyword and mistake that users bring. examples/ has realistic kernels."""

import ctypes
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st

import torch_strategies as ts
from command import ENVIRONMENT
from torch_properties import check

QUICK = {"properties": "reference", "dtypes": torch.float32}


def test_a_failure_names_the_arguments_as_the_function_does():
    def scale(hidden, gain):
        return hidden * (gain if hidden.shape[-1] < 9 else 1)

    with pytest.raises(
        AssertionError, match=r"(?s)scale fails the reference.*9 or more elements.*got = scale\(hidden, gain\)"
    ):
        check(scale, "(*b, d), (d)", reference=lambda x, w: x * w, **QUICK)


def test_arguments_may_be_named_like_the_properties_own_variables():
    coverage = check(lambda t, r, f: t * r + f, "(n), (n), (n)", dtypes="float64")
    assert {"gradient", "second_order", "forward_ad", "vmap", "batch"} <= set(coverage.properties)


def test_a_segfault_is_a_shrunk_failure():
    with pytest.raises(AssertionError, match=r"(?s)SIGSEGV.*5 or more elements"):
        check(lambda x: ctypes.string_at(0) if x.numel() > 4 else x + 1, "(n)", properties="purity")


def test_a_refused_dtype_is_skipped_but_a_refused_layout_is_not():
    def float32_only(x):
        if x.dtype != torch.float32:
            raise TypeError("float32 only")
        return x.exp()

    def contiguous_only(x):
        if not x.is_contiguous():
            raise NotImplementedError("strides are not supported")
        return x.exp()

    coverage = check(float32_only, "(*b)")
    assert "float32 only" in coverage.skipped["float16 on cpu"] and "gradient" in coverage.properties
    with pytest.raises(AssertionError, match="strides are not supported"):
        check(contiguous_only, "(*b)", reference=torch.exp, **QUICK)


def test_an_overflow_that_the_reference_shares_is_no_fault():
    def square_and_shrink(x):
        return x * x / 1000

    assert (
        check(square_and_shrink, "(n)", reference=lambda x: x.square() / 1000, dtypes="half")
        .properties["reference"]
        .informative
    )
    with pytest.raises(AssertionError, match="is inf"):
        check(square_and_shrink, "(n)", reference=lambda x: (x.float().square() / 1000).to(x.dtype), dtypes="half")


def test_keywords_narrow_the_inputs():
    def picky(x, index):
        assert 3 <= x.shape[0] <= 6 and x.shape[1] == 4 and ((x >= 1) & (x <= 2)).all() and index.max() < 4
        assert (index != -100).all(), "met the sentinel"
        return x.log()

    narrowed = {"sizes": {"n": (3, 6), "v": 4}, "values": {"x": (1, 2)}, "properties": "purity"}
    assert check(picky, "(n, v), int[0:v](n)", **narrowed).properties["purity"].informative
    with pytest.raises(AssertionError, match="met the sentinel"):
        check(picky, "(n, v), int[0:v](n)", sentinels=[-100], **narrowed)


def test_a_strategy_stands_in_for_the_signature_and_shrinks_within_itself():
    inputs = st.tuples(
        ts.tensors(shape=ts.shapes(min_dims=1, max_dims=1, min_side=3, max_side=40), finite=True), st.integers(2, 9)
    )
    assert (
        check(lambda x, n: x.repeat(n), inputs, reference=lambda x, n: torch.cat([x] * n))
        .properties["layout"]
        .informative
    )
    with pytest.raises(AssertionError, match=r"(?s)fn\(tensor\(\[[^,]*,[^,]*,[^,]*\], dtype=float32\), 6\)"):
        check(
            lambda x, n: x.repeat(min(n, 5)), inputs, reference=lambda x, n: torch.cat([x] * n), properties="reference"
        )


def test_a_module_may_have_a_reference_that_reads_its_parameters():
    layer = torch.nn.Linear(4, 3)
    before = layer.weight.clone()
    coverage = check(
        layer, "(*b, 4)", reference=lambda x: x @ layer.weight.T + layer.bias, properties=["reference", "gradient"]
    )
    assert len(coverage.properties) == 2 and layer.weight.equal(before) and layer.weight.grad is None


def test_declared_mutation_and_randomness_are_no_fault():
    with pytest.raises(AssertionError, match="an input after the call"):
        check(lambda x, y: x.mul_(2) + y, "(n), (n)", properties="purity")
    assert check(lambda x, y: x.mul_(2) + y, "(n), (n)", mutates="x", properties="purity").properties
    assert check(torch.nn.Dropout(), "(n)").skipped["layout"] == "the function is random"


def test_a_function_that_gives_only_nan_does_not_pass():
    with pytest.raises(AssertionError, match="not really tested"):
        check(lambda x: x * torch.nan, "(n)", properties="purity")


@pytest.mark.parametrize("in_process", [False, True])
def test_global_state_is_left_as_it_was(in_process):
    def state():
        generators = (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist())
        return generators, torch.get_num_threads(), torch.is_grad_enabled(), np.geterr(), settings.default

    with torch.no_grad():
        before = state()
        coverage = check(torch.nn.functional.dropout, "(n)", in_process=in_process, properties=["purity", "gradient"])
        assert state() == before and "gradient" in coverage.properties


def test_it_works_in_an_unguarded_script_that_has_used_threads(tmp_path):
    script = """
import torch
from torch_properties import check
print("started")
(torch.ones(500, 500) @ torch.ones(500, 500)).exp().sum()
print(check(lambda x: x.expand(50_000, -1).sum(0), "(2)", properties="purity", dtypes="float32"))
"""
    (tmp_path / "script.py").write_text(script)
    output = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
    ).stdout
    assert output.count("started") == 1 and "fn passed" in output


@pytest.mark.parametrize(
    ("signature", "options", "says"),
    [
        ("(a, b), (b", {}, r"expected ',' or '\)'\n    \(a, b\), \(b\n {14}\^"),
        ("(n)", {"sizes": {"m": 3}}, "sizes: unknown size 'm'; the nearest is 'n'"),
        ("(n)", {"values": {"y": (0, 1)}}, "values: unknown argument 'y'"),
        ("(n)", {"values": (1, 0)}, "must be a pair"),
        ("(n)", {"properties": "gradients"}, "the nearest is 'gradient'"),
        ("(n)", {"dtypes": "float33"}, "the nearest is 'float32'"),
        ("(n)", {"devices": "tpu"}, "not available"),
        ("(n), (n)", {}, "works on no ordinary input"),
    ],
)
def test_a_mistake_is_named(signature, options, says):
    with pytest.raises((ValueError, AssertionError), match=says):
        check(lambda x: x + 1, signature, **options)
