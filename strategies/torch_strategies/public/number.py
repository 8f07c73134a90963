"""Dtypes and Python scalars."""

from collections.abc import Sequence

import torch
from hypothesis import strategies as st

from ..dtype import ALL, COMPLEXES, FLOATS, INTEGERS, PROMOTABLE, WIDE_UNSIGNED, bool_
from ._common import DTypes, drawing, dtype_strategy, from_generator, one_of_names, torch_dtype

_KINDS = {"float": FLOATS, "integer": INTEGERS, "bool": (bool_,), "complex": COMPLEXES, "wide_unsigned": WIDE_UNSIGNED}
_PROMOTABLE = tuple(map(torch_dtype, PROMOTABLE))
Scalar = bool | int | float | complex


def dtypes(*, kinds: str | Sequence[str] = tuple(_KINDS)) -> st.SearchStrategy[torch.dtype]:
    """Dtypes of the given kinds: "float" (half and bfloat16 too), "integer", "bool", "complex" and "wide_unsigned".

    The last is uint16, uint32 and uint64, which few ops take. Shrinks to float32, or int64 among integers.
    """
    chosen = {dtype for kind in one_of_names("kinds", kinds, list(_KINDS)) for dtype in _KINDS[kind]}
    return st.sampled_from([torch_dtype(dtype) for dtype in ALL if dtype in chosen])


def promotion_pairs() -> st.SearchStrategy[tuple[torch.dtype, torch.dtype]]:
    """Two dtypes that `torch.promote_types` accepts. Shrinks to float32 twice."""
    each = st.sampled_from(_PROMOTABLE)
    return st.tuples(each, each)


def scalars(*, dtype: DTypes = _PROMOTABLE) -> st.SearchStrategy[Scalar]:
    """Python scalars that `dtype` can hold, with its special values and extremes among them. Shrinks to 1."""
    chosen = dtype_strategy(dtype)
    return from_generator(lambda draw: drawing(draw, draw(chosen)).scalar())
