"""The plain data under everything: dtypes, values, layouts, and cases as JSON and as source."""

import base64
import itertools
import json
import math
import zlib

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from torch_strategies import dtype as dt
from torch_strategies.build import build, to_array
from torch_strategies.capability import capabilities
from torch_strategies.case import TensorSpec, common_dtype
from torch_strategies.catalog import catalog
from torch_strategies.choices import ReplaySource, SeededSource
from torch_strategies.codec import decode, encode
from torch_strategies.draw import Draw
from torch_strategies.source import call_source, tensor_source
from torch_strategies.style import DEFAULT
from torch_strategies.value import DISTRIBUTIONS, Range, Recipe, expand, special_values

seeds = st.integers(0, 2**32)
dtypes = st.sampled_from(dt.ALL)


def same_bits(a, b):
    def parts(x):
        return np.stack([x.real, x.imag]) if x.dtype.kind == "c" else x

    a, b = parts(a), parts(b)
    return a.shape == b.shape and bool((((a == b) & (np.signbit(a) == np.signbit(b))) | ((a != a) & (b != b))).all())


def any_spec(seed, dtype):
    draw = Draw(SeededSource(seed), dtype)
    return draw.tensor(draw.shape(), layout=draw.layout(chance=0.8))


@pytest.mark.filterwarnings("ignore")
def test_promotion_agrees_with_torch():
    def forms(dtype):
        return [TensorSpec(shape, dtype, Recipe()) for shape in ((2,), ())]

    operands = [form for dtype in dt.PROMOTABLE for form in forms(dtype)]
    for a, b in itertools.product(operands, [*operands, True, 1, 1.0, 1j]):
        if dt.bfloat16 in (a.dtype, getattr(b, "dtype", None)) and common_dtype(a, b).kind == dt.COMPLEX:
            continue  # Releases differ on whether bfloat16 has a complex type of its own.
        assert common_dtype(a, b) is dt.dtype_named(
            torch.result_type(build(a), build(b) if isinstance(b, TensorSpec) else b)
        )


@given(st.lists(st.floats(width=32), min_size=1))
def test_bfloat16_rounds_as_torch_does(values):
    assert same_bits(dt.bfloat16.round(values), torch.tensor(values).bfloat16().float().numpy())


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@given(seed=st.integers(0, 2**20), dtype=dtypes)
def test_values_keep_to_their_range_and_dtype(distribution, seed, dtype):
    values = expand(Recipe(distribution, seed), (5, 7), dtype, Range(0, 3, nonzero=True))
    assert values.dtype == dtype.holder and same_bits(values, dtype.round(values))
    assert ((values.real >= 0) & (values.real <= 3) & (values != 0)).all()


def test_a_sweep_holds_every_pair_of_special_values():
    count = len(special_values(dt.float32))
    first, second = (expand(Recipe("sweep", place), (count**2,), dt.float32).view(np.uint32) for place in (0, 1))
    assert len(set(zip(first, second, strict=True))) == count**2


@given(seeds, dtypes)
def test_a_tensor_has_its_values_and_prints_bit_for_bit(seed, dtype):
    spec = any_spec(seed, dtype)
    built, printed = (
        build(spec),
        eval(tensor_source(spec), {"torch": torch, "math": math, "zlib": zlib, "base64": base64}),
    )
    assert same_bits(to_array(built), spec.array) and same_bits(to_array(printed), spec.array)
    facts = [
        (x.dtype, x.shape, x.numel() and x.stride(), x.storage_offset(), x.is_conj(), x.is_neg())
        for x in (built, printed)
    ]
    assert facts[0] == facts[1]


@pytest.mark.parametrize("seed", range(3))
def test_every_op_replays_its_record_and_survives_json(seed):
    for op in catalog().values():
        dtypes, source = capabilities(op).dtypes, SeededSource(seed)
        case, replayed = (
            op.draw(Draw(each, dtypes[seed % len(dtypes)], DEFAULT.small, dtypes))
            for each in (source, ReplaySource(source.record))
        )
        text = json.dumps(encode(case), allow_nan=False)
        loaded = decode(json.loads(text))
        assert json.dumps(encode(replayed)) == text == json.dumps(encode(loaded)), op.name
        assert call_source(op, loaded) == call_source(op, case), op.name
