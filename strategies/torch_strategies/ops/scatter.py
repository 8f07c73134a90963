"""Writing elements by index or mask.

Each op is described by its slots: for every element of the source, the place in the flattened input that it goes to.
Where a slot is overwritten twice, either value may win, so both are made equal.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, COPY, EXACT, Accuracy
from ..case import OMIT, Case, TensorSpec, args, map_value
from ..draw import Draw
from ..dtype import FLOATS, INTEGERS, Array, bool_
from ..traits import largest
from ._indices import (
    coordinates,
    gathered,
    index_tensor,
    index_vector,
    positions,
    row_shortfall,
    selected,
    subscript,
    subscript_traits,
    subscripted,
    values_of,
)
from ._moving import Reference, apart_from, moving, numbered, resized, writable

_COMBINE = {"sum": np.add, "mean": np.add, "prod": np.multiply, "amax": np.maximum, "amin": np.minimum}
_SPELLINGS = {"add": "sum", "multiply": "prod"}
_SUM = ACCUMULATING.but(degree=1, stepwise=True, terms=largest)
_ACCURACY = {None: COPY, "sum": _SUM, "mean": _SUM, "prod": _SUM.but(degree=math.inf), "amax": EXACT, "amin": EXACT}


def _written(x: Array, slots: Array, source: Any, reduce: str | None = None, include_self: bool = True) -> Array:
    given = slots, source
    result, source, slots = (
        x.flatten(),
        np.broadcast_to(np.asarray(source, x.dtype), slots.shape).ravel(),
        slots.ravel(),
    )
    if reduce is None:
        result[slots] = source
        return result.reshape(x.shape)
    counts = np.maximum(np.bincount(slots, minlength=x.size) + include_self, 1)
    if not include_self:
        first = np.unique(slots, return_index=True)[1]
        result[slots[first]] = source[first]
        slots, source = np.delete(slots, first), np.delete(source, first)
    _COMBINE[_SPELLINGS.get(reduce, reduce)].at(result, slots, source)
    if reduce == "mean":
        total = result
        result = np.where(counts > 1, total / counts if x.dtype.kind in "fc" else total // counts, total)
        if x.dtype.kind in "iu" and (many := counts > np.iinfo(x.dtype).max).any():
            # A sum that has wrapped has no right mean, and torch's count wraps with it.
            exact = _written(x.astype(float), *given, "sum", include_self).ravel()
            result = np.ma.array(result, mask=many & (exact != total))
    return result.reshape(x.shape)


def _accuracy(case: Case) -> Accuracy:
    reduce: Any = "sum" if case.kwargs.get("accumulate") else case.arguments.get("reduce")
    return _ACCURACY[_SPELLINGS.get(reduce, reduce)]


def _overwriting(draw: Draw, slots: Array, index: Any, *, broadcasts: bool = False) -> tuple[Any, TensorSpec]:
    """The index and a source that leave one right answer. The gradient of a source with repeated slots is undefined."""
    if slots.size > 1:
        index = map_value("", index, lambda _, spec: replace(spec, fixed=True))
    targets, which = np.unique(slots, return_inverse=True)
    if targets.size == slots.size:
        return index, draw.tensor(draw.broadcastable(slots.shape) if broadcasts else slots.shape)
    return index, draw.literal(draw.tensor(targets.shape).array[which].reshape(slots.shape), constant=True)


def _scattered(draw: Draw) -> Case:
    x, dim, index = index_tensor(draw)
    if not (index.ndim and draw.flag(0.15)):
        return args(input=x, dim=dim, index=index, src=draw.tensor(index.shape))
    # The source may be larger than the index, but then backward is documented as not implemented.
    src = draw.tensor([size + draw.integer(0, 1) for size in index.shape], constant=True)
    return args(input=replace(x, constant=True), dim=dim, index=index, src=src)


def _scatter_inputs(draw: Draw) -> Case:
    reduce = draw.maybe(draw.choice(list(_SPELLINGS)), 0.3)
    if draw.flag(0.3):
        x, dim, index = index_tensor(draw)
        return args(input=x, dim=dim, index=index, src=draw.scalar(calm=reduce is not OMIT)).options(reduce=reduce)
    if reduce is not OMIT:
        return _scattered(draw).options(reduce=reduce)
    x, dim, index = index_tensor(draw, distinct=not draw.flag(0.3))
    index, src = _overwriting(draw, gathered(numbered(x.shape), dim, index.array), index)
    if src.ndim and draw.flag(0.15):
        src = draw.literal(np.pad(src.array, (0, 1)), constant=True)
    return args(input=x, dim=dim, index=index, src=src)


def _scatter(x: Array, dim: int, index: Array, src: Any, reduce: str | None = None, include_self: bool = True) -> Array:
    used = src[tuple(map(slice, index.shape))] if isinstance(src, np.ndarray) else src
    return _written(x, gathered(numbered(x.shape), dim, index), used, reduce, include_self)


def _with_reduction(inputs: Callable[[Draw], Case], *reductions: str) -> Callable[[Draw], Case]:
    def generate(draw: Draw) -> Case:
        # Complex numbers have no order, and bools no mean.
        unordered, logical = draw.dtype.holder.kind == "c", draw.dtype is bool_
        table = [r for r in reductions if not (unordered and r in ("amax", "amin")) and not (logical and r == "mean")]
        case = inputs(draw).options(include_self=draw.option(False, False, True))
        return replace(case, args=case.args | {"reduce": draw.choice(table)})

    return generate


def _expanded_self(name: str, case: Case) -> str | None:
    x = case.tensors["input"]
    deprecated = name == "inplace" and "expanded" in x.layout.tags(x.shape)
    return "torch warns that writing into an expanded tensor is deprecated" if deprecated else None


def _excluded_tie(reference: Reference, case: Case) -> dict[str, bool]:
    """Whether an element of `input` that include_self=False leaves out equals what replaces it."""
    x, *rest = values_of(list(case.args.values()))
    written = ~np.isnan(reference(np.full(x.shape, np.nan), *rest, include_self=False))
    return {"excluded_tie": bool((written & (reference(x, *rest, include_self=False) == x)).any())}


_ALONG_DIM = apart_from(dim=None)
_MANY_ZEROS = {"Double backward is unsupported": "torch declines a second derivative of a product with several zeros"}
moving("torch.scatter", _scatter_inputs, _scatter, accuracy=_accuracy, batch=_ALONG_DIM)
moving(
    "torch.scatter_add",
    _scattered,
    partial(_scatter, reduce="sum"),
    accuracy=_SUM,
    batch=_ALONG_DIM,
    traits=row_shortfall,
)
moving(
    "torch.scatter_reduce",
    _with_reduction(_scattered, "sum", "prod", "mean", "amax", "amin"),
    _scatter,
    accuracy=_accuracy,
    batch=_ALONG_DIM,
    refusals=_MANY_ZEROS,
    traits=lambda case: row_shortfall(case) | _excluded_tie(_scatter, case),
)


def _slices(draw: Draw) -> Case:
    x, dim, index = index_vector(draw)
    return args(input=x, dim=dim, index=index, source=draw.tensor(resized(x.shape, dim, index.numel)))


def _copied_slices(draw: Draw) -> Case:
    x, dim, index = index_vector(draw, narrow=False, distinct=not draw.flag(0.3))
    index, source = _overwriting(draw, selected(numbered(x.shape), dim, index.array), index)
    return args(input=x, dim=dim, index=index, source=source)


def _fill_value(draw: Draw) -> Any:
    return draw.tensor(()) if draw.flag(0.35) else draw.scalar()


def _filled_slices(draw: Draw) -> Case:
    x, dim, index = index_vector(draw, narrow=False, negative=True)
    return args(input=x, dim=dim, index=index, value=_fill_value(draw))


def _index_write(x: Array, dim: int, index: Array, source: Any, *reduce: Any, **options: Any) -> Array:
    return _written(x, selected(numbered(x.shape), dim, index), source, *reduce, **options)


def _index_add(x: Array, dim: int, index: Array, source: Array, alpha: complex | None = None) -> Array:
    return _index_write(x, dim, index, source if alpha is None else source * alpha, "sum")


moving("torch.index_copy", _copied_slices, _index_write, batch=_ALONG_DIM)
moving("torch.index_fill", _filled_slices, _index_write, exempt_when=_expanded_self, batch=_ALONG_DIM)
moving(
    "torch.index_add",
    _slices,
    _index_add,
    options={"alpha": lambda draw, case: draw.maybe(draw.scalar(calm=True))},
    accuracy=_SUM,
    batch=_ALONG_DIM,
)
moving(
    "torch.index_reduce",
    _with_reduction(_slices, "prod", "mean", "amax", "amin"),
    _index_write,
    accuracy=_accuracy,
    # For the other dtypes, torch says that most combinations of rank, reduce and include_self are not implemented.
    dtypes=FLOATS + INTEGERS,
    batch=_ALONG_DIM,
    refusals=_MANY_ZEROS,
    traits=partial(_excluded_tie, _index_write),
)


def _put_inputs(draw: Draw) -> Case:
    x, accumulate = draw.tensor(draw.shape()), draw.option(True, True, False)
    shape = draw.shape(0, 3) if x.numel else (0,)
    if accumulate is True:
        index = positions(draw, shape, x.numel, negative=True)
        source = draw.tensor(shape[::-1] if draw.flag(0.3) else shape)
    else:
        distinct = not draw.flag(0.3)
        shape = (min(math.prod(shape), x.numel),) if distinct else shape
        index = positions(draw, shape, x.numel, negative=True, distinct=0 if distinct else None)
        index, source = _overwriting(draw, np.arange(x.numel)[index.array], index)
    return args(input=x, index=index, source=source).options(accumulate=accumulate)


def _put(x: Array, index: Array, source: Array, accumulate: bool = False) -> Array:
    return _written(x, np.arange(x.size)[index.ravel()], source.ravel(), "sum" if accumulate else None)


def _index_put_inputs(draw: Draw) -> Case:
    x, accumulate = draw.tensor(draw.shape(1)), draw.option(True, True, False)
    lengths = x.shape[: draw.integer(1, x.ndim)]
    if draw.flag(0.25):
        indices: Any = (draw.tensor(lengths, bool_, fixed=True),)
    else:
        indices = tuple(coordinates(draw, lengths, distinct=accumulate is not True and not draw.flag(0.3)))
    slots = np.asarray(numbered(x.shape)[values_of(indices)])
    if accumulate is True:
        values = draw.tensor(draw.broadcastable(slots.shape))
    else:
        indices, values = _overwriting(draw, slots, indices, broadcasts=True)
    return args(input=x, indices=indices, values=values).options(accumulate=accumulate)


def _index_put(x: Array, indices: tuple[Array, ...], values: Array, accumulate: bool = False) -> Array:
    return _written(x, np.asarray(numbered(x.shape)[indices]), values, "sum" if accumulate else None)


def _assigned(draw: Draw) -> Case:
    x = writable(draw, draw.shape())
    index = subscript(draw, x.shape, distinct=not draw.flag(0.3))
    if draw.flag(0.3):
        return args(input=x, index=index, value=draw.scalar())
    index, value = _overwriting(draw, subscripted(numbered(x.shape), values_of(index)), index, broadcasts=True)
    return args(input=x, index=index, value=value)


moving("torch.put", _put_inputs, _put, accuracy=_accuracy)
moving("torch.index_put", _index_put_inputs, _index_put, accuracy=_accuracy, exempt_when=_expanded_self)
moving(
    "torch.Tensor.__setitem__",
    _assigned,
    lambda x, index, value: _written(x, subscripted(numbered(x.shape), index), value),
    mutates=["input"],
    # The call itself gives None, which vmap would refuse to return.
    observe="()",
    traits=subscript_traits,
)


def _with_mask(draw: Draw, **flags: Any) -> tuple[TensorSpec, TensorSpec]:
    shape = draw.shape()
    return draw.tensor(draw.broadcastable(shape, 0.1)), draw.tensor(draw.broadcastable(shape), bool_, **flags)


def _masked_filled(draw: Draw) -> Case:
    x, mask = _with_mask(draw)
    return args(input=x, mask=mask, value=_fill_value(draw))


def _masked_scattered(draw: Draw) -> Case:
    just_enough = draw.flag(0.4)
    x, mask = _with_mask(draw, fixed=just_enough)
    shape = np.broadcast_shapes(x.shape, mask.shape)
    source = draw.tensor((int(np.broadcast_to(mask.array, shape).sum()),) if just_enough else shape)
    return args(input=x, mask=mask, source=source)


def _masked_scatter(x: Array, mask: Array, source: Array) -> Array:
    x, mask = np.broadcast_arrays(x, mask)
    slots = np.flatnonzero(mask)
    return _written(x, slots, source.ravel()[: slots.size])


moving(
    "torch.masked_fill",
    _masked_filled,
    lambda x, mask, value: np.where(mask, value, x),
    elementwise=True,
    exempt_when=_expanded_self,
)
moving("torch.masked_scatter", _masked_scattered, _masked_scatter)
