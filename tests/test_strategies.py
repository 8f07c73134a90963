import math

import pytest
import torch
from hypothesis import find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

import torch_strategies as ts

SEARCH = settings(max_examples=3000, derandomize=True, database=None)


@given(st.data(), st.integers(0, 3), st.integers(0, 2), st.integers(0, 3), st.integers(0, 40), st.integers(27, 500))
def test_shapes_keep_their_bounds(data, min_dims, more_dims, min_side, more_side, max_elements):
    bounds = {
        "min_dims": min_dims,
        "max_dims": min_dims + more_dims,
        "min_side": min_side,
        "max_side": min_side + more_side,
    }
    shape = data.draw(ts.shapes(**bounds, max_elements=max_elements))
    assert min_dims <= len(shape) <= min_dims + more_dims
    assert all(min_side <= size <= min_side + more_side for size in shape)
    assert math.prod(shape) <= max_elements


@given(ts.broadcastable_shapes(3))
def test_broadcastable_shapes_broadcast(shapes):
    assert len(torch.broadcast_shapes(*shapes)) == max(map(len, shapes))


@given(st.data(), ts.tensors())
def test_dims_are_valid_and_distinct(data, x):
    dims = data.draw(ts.dim_tuples(x.ndim))
    assert x.sum(dims).ndim == max(x.ndim - len(dims), 0)
    assert x.sum(data.draw(ts.dims(x.ndim))).ndim == max(x.ndim - 1, 0)


@given(ts.promotion_pairs())
def test_promotion_pairs_promote(pair):
    assert torch.can_cast(pair[0], torch.promote_types(*pair))


@given(st.data(), ts.dtypes(kinds=["float", "integer", "bool", "complex"]))
def test_a_dtype_holds_its_scalars(data, dtype):
    assert torch.full((), data.draw(ts.scalars(dtype=dtype)), dtype=dtype).dtype == dtype


@given(ts.tensors(dtype=ts.dtypes(kinds=["float", "integer"]), min_value=2, max_value=7.5))
def test_tensors_keep_their_bounds(x):
    assert ((x >= 2) & (x <= 7.5)).all()


@given(ts.tensors(dtype=ts.dtypes(kinds=["float", "complex"]), finite=True, requires_grad=True))
def test_finite_tensors_are_finite_leaves(x):
    assert x.isfinite().all() and x.is_leaf and x.requires_grad


@given(ts.operands(3, dtype=[torch.float32, torch.int64]))
def test_operands_broadcast_and_include_a_tensor(operands):
    tensors = [x for x in operands if torch.is_tensor(x)]
    assert tensors and torch.broadcast_tensors(*tensors)


@given(ts.signatures("x: (*b, 2*h), (h+1), int[0:h](n), dim"))
def test_signatures_tie_sizes_together(arguments):
    x, weight, index, dim = arguments
    h = len(weight) - 1
    assert x.shape[-1] == 2 * h and x.dtype == weight.dtype and -x.ndim <= dim < x.ndim
    assert index.dtype == torch.int64 and ((index >= 0) & (index < h)).all()


@pytest.mark.parametrize("strategy", [ts.calls("add", dtype=[torch.bfloat16, torch.complex64]), ts.modules("Linear")])
@given(data=st.data())
def test_the_repr_of_a_call_makes_the_same_call(strategy, data):
    call = data.draw(strategy)
    *lines, last = repr(call).splitlines()
    variables = {"torch": torch, "math": math, "zlib": __import__("zlib"), "base64": __import__("base64")}
    exec("\n".join(lines), variables)
    torch.testing.assert_close(eval(last, variables), call(), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    "trait",
    [
        lambda x: x.ndim == 0,
        lambda x: x.numel() == 0,
        lambda x: x.numel() > 32768,
        lambda x: 17 in x.shape,
        lambda x: x.isnan().any() and not x.isnan().all(),
        lambda x: ((x == 0) & x.signbit()).any(),
        lambda x: ((x != 0) & (x.abs() < 1e-39)).any(),
        lambda x: x.numel() > 1 and 0 in x.stride(),
        lambda x: x.storage_offset() > 0,
        lambda x: x.is_neg(),
        lambda x: x.ndim == 4 and not x.is_contiguous() and x.is_contiguous(memory_format=torch.channels_last),
    ],
)
def test_tensors_reach(trait):
    assert trait(find(ts.tensors(), trait, settings=settings(SEARCH, phases=["generate"])))


def test_tensors_shrink_to_what_the_failure_needs():
    assert find(ts.tensors(), lambda x: x.ndim >= 2, settings=SEARCH).shape == (1, 1)
    x = find(ts.tensors(), lambda x: not x.is_contiguous(), settings=SEARCH)
    assert x.numel() <= 4


def test_calls_shrink_to_what_the_failure_needs():
    call = find(ts.calls("torch.add", dtype=torch.float32), lambda call: "alpha" in call.kwargs, settings=SEARCH)
    assert [getattr(x, "shape", ()) for x in call.args] == [(), ()]
    assert {x.dtype for x in call.args if torch.is_tensor(x)} == {torch.float32}


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: ts.shapes(min_dims=3, max_dims=2), "min_dims"),
        (lambda: ts.shapes(max_side=-1), "max_side"),
        (lambda: ts.shapes(min_dims=4, min_side=100), "max_elements"),
        (lambda: ts.broadcastable_shapes(0), "count"),
        (lambda: ts.dims("2"), "ndim"),
        (lambda: ts.dtypes(kinds="flaot"), "'float'"),
        (lambda: ts.scalars(dtype="float32"), "dtype"),
        (lambda: ts.tensors(shape=(2, -1)), "shape"),
        (lambda: ts.tensors(values="normle"), "values.*'normal'"),
        (lambda: ts.tensors(min_value=2, max_value=1), "min_value"),
        (lambda: ts.tensors(dtype=torch.uint8, max_value=-1), "max_value"),
        (lambda: ts.tensors(dtype=torch.int64, min_value=0.2, max_value=0.8), "min_value"),
        (lambda: ts.tensors(dtype=torch.int64, requires_grad=True), "requires_grad"),
        (lambda: ts.tensors(device="gpu"), "device"),
        (lambda: ts.calls("torch.addd"), "'torch.add'"),
        (lambda: ts.calls("bitwise_and", dtype=torch.float32), "dtype"),
        (lambda: ts.modules("torch.add"), "calls"),
        (lambda: ts.signatures("(a, b), (b c)"), r"\n    \(a, b\), \(b c\)\n {15}\^"),
    ],
)
def test_a_bad_argument_is_rejected_at_once_by_name(make, name):
    with pytest.raises(InvalidArgument, match=name):
        make()
