"""`check` on the kinds of callable, keyword and mistake that users bring. examples/ has realistic kernels."""

import ctypes
import math
import random
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import settings
from hypothesis import strategies as st

import torch_strategies as ts
from command import ENVIRONMENT
from torch_properties import check

pytestmark = pytest.mark.usefixtures("untimed_checks")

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
    with pytest.raises(AssertionError, match="refuses float16, which dtypes= asks for"):
        check(float32_only, "(*b)", dtypes=["float32", "float16"])
    with pytest.raises(AssertionError, match="strides are not supported"):
        check(contiguous_only, "(*b)", reference=torch.exp, **QUICK)


def test_an_overflow_that_the_reference_shares_is_no_fault():
    def square_and_shrink(x):
        return x * x / 1000

    assert (
        check(square_and_shrink, "(n)", reference=lambda x: x.square() / 1000, dtypes="half", properties="reference")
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
        check(lambda x, n: x.repeat(n), inputs, reference=lambda x, n: torch.cat([x] * n), properties="layout")
        .properties["layout"]
        .informative
    )
    with pytest.raises(AssertionError, match=r"(?s)fn\(x=tensor\(\[[^,]*,[^,]*,[^,]*\], dtype=float32\), n=6\)"):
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
    with pytest.raises(AssertionError, match=r"(?s)an input after the call.*mutates="):
        check(lambda x, y: x.mul_(2) + y, "(n), (n)")
    assert check(lambda x, y: x.mul_(2) + y, "(n), (n)", mutates="x", properties="purity").properties
    assert (
        check(torch.nn.Dropout(), "(n)", properties=["purity", "layout"]).skipped["layout"] == "the function is random"
    )


def test_a_failure_says_which_keyword_rules_its_input_out():
    def peak(x):
        return x.amax(-1) + 0 * x.sum(-1)

    reference = {"reference": lambda x: x.amax(-1) if x.shape[-1] else x.sum(-1), **QUICK}
    with pytest.raises(AssertionError, match=r"say sizes=\{'d': \(1, None\)\}"):
        check(peak, "(n, d)", values=(-1e4, 1e4), **reference)
    with pytest.raises(AssertionError, match=r"say values=\{'x': "):
        check(peak, "(n, d)", sizes={"d": (1, None)}, **reference)
    assert check(peak, "(n, d)", sizes={"d": (1, None)}, values=(-1e4, 1e4), **reference).properties


def test_a_shrunk_case_keeps_to_the_signature():
    with pytest.raises(AssertionError, match=r"x = torch.full\(\(1, 6\)"):
        check(lambda x: x + 1, "(n, 2*h)", reference=lambda x: x + 2, sizes={"h": (3, 9)}, **QUICK)


def test_a_wide_fixed_size_leaves_room_for_long_dims():
    with pytest.raises(AssertionError, match="fails the reference"):
        check(lambda x: x * (len(x) < 100), "(t, d)", reference=torch.clone, sizes={"d": 128}, **QUICK)


def test_named_arguments_numbers_and_options_reach_the_function():
    def split_heads(x, heads, weight=None, bias=None, *, scale, negate=False):
        assert weight is None and x.shape[-1] % heads == 0 and 0.5 <= scale <= 2 and type(scale) is float
        return (x + bias) * scale * (-1 if negate and heads > 2 else 1)

    def reference(x, heads, bias, scale, negate):
        return (x + bias) * scale * (-1 if negate else 1)

    signature = "(n, h*d), h, bias: (h*d), scale: float[0.5:2]"
    assert check(
        split_heads, signature, reference=reference, sizes={"h": (3, 8)}, options={"negate": [False, True]}, **QUICK
    ).properties
    with pytest.raises(AssertionError, match="negate=True"):
        check(
            split_heads, signature, reference=reference, sizes={"h": (1, 8)}, options={"negate": [False, True]}, **QUICK
        )


def test_an_option_can_make_a_function_random_or_a_reduction():
    def loss(x, p, reduce):
        return F.dropout(x, p).sum() if reduce else F.dropout(x, p)

    both = ["purity", "batch"]
    assert "random" in check(loss, "(n)", options={"p": [0, 0.5], "reduce": [False]}, properties=both).skipped["batch"]
    assert "apart" in check(loss, "(n)", options={"p": [0], "reduce": [False, True]}, properties=both).skipped["batch"]


def test_tied_indices_may_come_in_any_order():
    def top(x, k, index_type=torch.int64):
        indices = x.argsort(dim=-1, stable=True).flip(-1)[..., :k]
        return x.gather(-1, indices), indices.to(index_type).long()

    assert check(top, "(*b, n), int[1:n+1]", reference=torch.topk, properties="reference").properties
    with pytest.raises(AssertionError, match="part 1 of the result"):
        check(lambda x, k: top(x, k, torch.uint8), "(*b, n), int[1:n+1]", reference=torch.topk, **QUICK)


def test_an_in_place_op_may_have_a_reference_that_is_not():
    @torch.library.custom_op("test_check::add_into", mutates_args=["total"])
    def add_into(x: torch.Tensor, total: torch.Tensor) -> None:
        total.add_(x)

    coverage = check(add_into, "(n, d), (n, d)", reference=torch.add, dtypes="float32")
    assert {"reference", "opcheck", "layout"} <= set(coverage.properties)
    with pytest.raises(AssertionError, match="total after the call"):
        check(add_into, "(n, d), (n, d)", reference=torch.sub, **QUICK)


def test_a_surrogate_gradient_is_compared_with_the_references():
    def straight_through(x, slope=1):
        return x * slope + (x.round() - x * slope).detach()

    assert check(straight_through, "(n)", reference=straight_through, properties="gradient").properties
    with pytest.raises(AssertionError, match="the gradient of x"):
        check(lambda x: straight_through(x, 2), "(n)", reference=straight_through, properties="gradient")


def test_what_the_reference_does_too_is_no_fault():
    def lookup(table, index):
        return F.embedding(index, table, padding_idx=30)

    signature, only = "(50, 2), int[0:50](n)", {"properties": "gradient", "dtypes": "float64"}
    with pytest.raises(AssertionError, match="by design not the derivative"):
        check(lookup, signature, **only)
    assert (
        check(lookup, signature, reference=lookup, **only).properties["gradient"].skips["the reference does the same"]
    )


def test_a_backward_that_draws_a_new_mask_is_caught_and_its_script_runs():
    class Drop(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, p):
            return x * (torch.rand(x.shape) > p)

        @staticmethod
        def backward(ctx, grad):
            return grad * (torch.rand(grad.shape) > 0.5), None

    with pytest.raises(AssertionError, match="differentiated by x") as caught:
        check(Drop, "(n)", options={"p": [0.5]})
    with pytest.raises(AssertionError, match=r"got .*, expected"):
        exec(textwrap.dedent(str(caught.value).partition("\n\n")[2]), {"Drop": Drop})


def test_c_code_meets_no_fake_tensor_and_no_lazy_negation():
    def copy(x):
        source, result = x.contiguous(), x.new_empty(x.shape)
        ctypes.memmove(result.data_ptr(), source.data_ptr(), source.nbytes)
        return result

    coverage = check(copy, "(*b)", reference=lambda x: x.double().numpy(), dtypes="float32")
    assert coverage.skipped["fake"] == "it calls no torch.library op" and "layout" in coverage.properties


def test_float32_constants_and_arithmetic_are_no_fault_in_float64():
    def laplace(x):
        return 0.5 * (1 + torch.erf((x - 0.707107) / (0.282095 * math.sqrt(2))))

    def inverse_deviation(x):
        return (x.var(-1, correction=0) + 1e-5).rsqrt()

    only = {"properties": "reference"}
    assert check(laplace, "(*b)", **only).properties
    assert check(lambda x: x * 0.70710678, "(n)", reference=lambda x: x / math.sqrt(2), **only).properties
    assert check(
        lambda x: inverse_deviation(x.float()).to(x), "(n, 4)", reference=inverse_deviation, dtypes="float64", **only
    ).notes


def test_a_result_that_cannot_be_compared_is_named():
    with pytest.raises(AssertionError, match="returns a ndarray, which cannot be compared"):
        check(lambda x: x.numpy(), "(n)")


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
        ("(n)", {"refrence": abs}, "unknown keyword 'refrence'; the nearest is 'reference'"),
        ("(n)", {"reference": lambda x: x.plus(1)}, "the reference works on no ordinary input.*'plus'"),
        ("(n)", {"properties": "device", "devices": "cpu"}, "nothing was checked.*\n.*no accelerator"),
        ("(n)", {"options": {"causal": True}}, "must give a list"),
    ],
)
def test_a_mistake_is_named(signature, options, says):
    with pytest.raises((ValueError, TypeError, AssertionError), match=says):
        check(lambda x: x + 1, signature, **options)
