"""Sparse operands. A case holds their indices, values, size and layout, and its template puts those together."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..case import Case, Named
from ..catalog import op
from ..draw import Draw
from ..dtype import Array, int64
from ..entry import Generator
from ..value import uniform

COO, CSR, CSC, BSR, BSC = (Named(f"torch.sparse_{name}") for name in ("coo", "csr", "csc", "bsr", "bsc"))
_EXEMPT = {
    "vmap": "vmap has no support for sparse tensors",
    "subclass": "a wrapper subclass is strided, so it cannot hold a sparse tensor",
    "fake": "the number of specified elements depends on values",
}


def _traits(case: Case) -> dict[str, bool]:
    """`lone_odd_row`: one specified element has dense dims, and a stride that is not their size."""
    values = case.tensors.get("values")
    if values is None or values.ndim < 2 or values.shape[0] != 1:
        return {"lone_odd_row": False}
    return {"lone_odd_row": values.layout.placement(values.shape)[0][0] != values.numel}


def sparse_op(name: str, inputs: Generator, **facts: Any) -> None:
    """Results are compared as dense tensors, whose gradient goes to the specified elements alone."""
    usual: dict[str, Any] = {"observe": "r.to_dense()", "exempt": _EXEMPT, "traits": _traits}
    op(name, inputs, **usual | facts)


def calling(function: str, *positional: str) -> Callable[[Case], str]:
    """The template that calls `function` with these arguments, and the case's keywords."""
    return lambda case: f"{function}({', '.join([*positional, *(f'{name}={{{name}}}' for name in case.kwargs)])})"


def sparse_parts(
    draw: Draw, size: Sequence[int], layouts: Sequence[Named] = (COO,), sparse_dims: int | None = None, **flags: Any
) -> dict[str, Any]:
    """The arguments that `SPARSE` reads. Indices come in any order, and may repeat."""
    outer = tuple(size[:sparse_dims])
    slots = math.prod(outer)
    count = min(math.ceil(slots * draw.choice([0.5, 0.1, 1.5, 0.3]) * (not draw.flag(0.05))), 2000)
    places = uniform(draw.seed(), count * len(outer)).reshape(len(outer), count) * np.array(outer)[:, None]
    if draw.flag():
        places = np.unique(places.astype(np.int64), axis=1)
    return {
        "indices": draw.literal(places, int64),
        "values": draw.tensor((places.shape[1], *size[len(outer) :]), **flags),
        "size": tuple(size),
        "layout": draw.choice(layouts),
    }


UNCOALESCED = "torch.sparse_coo_tensor({indices}, {values}, {size}, check_invariants=True)"
SPARSE = UNCOALESCED + ".to_sparse(layout={layout})"


def dense(indices: Array, values: Array, size: Sequence[int]) -> Array:
    """Repeated indices add up."""
    result = np.zeros(size, values.dtype)
    np.add.at(result, tuple(indices), values)
    return result


def specified(indices: Array, size: Sequence[int]) -> Array:
    mask = np.zeros(size, bool)
    mask[tuple(indices)] = True
    return mask
