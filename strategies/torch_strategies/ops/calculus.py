"""Finite differences and the trapezoid rule."""

from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, ELEMENTWISE, Accuracy
from ..case import OMIT, Case, TensorSpec, args, common_dtype
from ..catalog import op
from ..draw import Draw
from ..dtype import Array, int64
from ..entry import Batch
from ._reduction import Reference, dim_of, other_than_dim

STEPS = (2, 0.5, -1, 0.1)


def _diff_inputs(draw: Draw) -> Case:
    x = draw.tensor(draw.shape(1))
    dim = draw.maybe(draw.dim(x.ndim), 0.7)

    def extension() -> TensorSpec:
        shape = list(x.shape)
        shape[-1 if dim is OMIT else dim] = draw.choice([1, 2, 0, 3])
        return draw.maybe(draw.tensor(shape), 0.35)

    return args(input=x).options(n=draw.option(2, 1, 3, 0, 5), dim=dim, prepend=extension(), append=extension())


def _diff(x: Array, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Any:
    # As in NumPy, n=0 gives the input as it is.
    return np.diff(x, n, dim, **{k: v for k, v in (("prepend", prepend), ("append", append)) if v is not None})


def _diff_batch(case: Case) -> Batch | None:
    batch = other_than_dim(case)
    return batch and batch._replace(dims=dict.fromkeys(case.tensors, batch.dims["input"]))


op(
    "torch.diff",
    _diff_inputs,
    reference=_diff,
    accuracy=ELEMENTWISE.but(degree=1, stepwise=True),
    batch=_diff_batch,
)


def _coordinates(draw: Draw, count: int) -> TensorSpec:
    gaps = 1 + draw.permutation((count,)) % draw.choice([3, 1, 4])
    return draw.literal(gaps.cumsum() * (draw.choice([0.5, -0.25, 1]) if draw.dtype.inexact else 1))


def _gradient_inputs(draw: Draw) -> Case:
    edge_order = draw.option(2, 1)
    x = draw.tensor(draw.shape(1, 4, low=3 if edge_order == 2 else 2))
    dims = list(draw.dims(x.ndim)) if draw.flag() else OMIT
    sizes = x.shape if dims is OMIT else [x.shape[dim] for dim in dims]
    form = draw.choice(["default", "number", "numbers", "coordinates", "coordinates"])
    spacing: Any = OMIT if form == "default" else draw.choice(STEPS)
    if form == "numbers":
        spacing = [draw.choice(STEPS) for _ in sizes]
    # More coordinates than this would not stay distinct in a narrow dtype.
    elif form == "coordinates" and (max(sizes) <= 33 or draw.dtype.real.bits > 16):
        spacing = [_coordinates(draw, size) for size in sizes]
    dim = dims[0] if dims is not OMIT and len(dims) == 1 and draw.flag() else dims
    return args(input=x).options(spacing=spacing, dim=dim, edge_order=edge_order)


def _gradient(x: Array, spacing: Any = 1, dim: Any = None, edge_order: Any = 1) -> list[Array]:
    dims = range(x.ndim) if dim is None else np.atleast_1d(dim).tolist()
    steps = spacing if isinstance(spacing, list) else [spacing] * len(dims)
    # Between even coordinates the central sample has weight zero, and NumPy leaves it out even if it is not finite.
    return [
        np.ma.array(np.gradient(x, step, axis=d, edge_order=edge_order), mask=~np.isfinite(x) & bool(np.ndim(step)))
        for step, d in zip(steps, dims, strict=True)
    ]


op(
    "torch.gradient",
    _gradient_inputs,
    reference=_gradient,
    accuracy=ELEMENTWISE.but(degree=2, stepwise=True),
    operands=["input"],
    int_to_float=True,
    cost=2,
)


def _trapezoid_inputs(draw: Draw) -> Case:
    y = draw.tensor(draw.shape(1))
    dim = draw.maybe(draw.dim(y.ndim), 0.7)
    axis = (-1 if dim is OMIT else dim) % y.ndim
    form = draw.choice(["dx", "line", "full"])
    if form == "dx":
        return args(y=y).options(dx=draw.option(*STEPS), dim=dim)
    shape = [size if d == axis or draw.flag(0.7) else 1 for d, size in enumerate(y.shape)]
    dtype = int64 if draw.flag(0.15) else draw.dtype
    return args(y=y, x=draw.tensor(shape if form == "full" else [y.shape[axis]], dtype)).options(dim=dim)


def _trapezoids(total: Reference) -> Reference:
    def reference(y: Array, x: Array | None = None, dx: float = 1, dim: int = -1) -> Any:
        y = np.moveaxis(y, dim, -1)
        widths = dx if x is None else np.diff(x if x.ndim == 1 else np.moveaxis(x, dim, -1))
        return total(np.moveaxis((y[..., 1:] + y[..., :-1]) / 2 * widths, -1, dim), dim)

    return reference


def _trapezoid_batch(case: Case) -> Batch | None:
    y, x = case.tensors["y"], case.tensors.get("x")
    if dim_of(case) % y.ndim == 0:
        return None
    return Batch({"y": 0, "x": 0} if x and x.ndim > 1 and x.shape[0] > 1 else {"y": 0})


def _sums_and_widths(case: Case) -> tuple[Array, Array]:
    def along(name: str) -> Array:
        spec = case.tensors[name]
        values = spec.array.astype(np.result_type(spec.array, np.float64))
        return np.moveaxis(values, dim_of(case), -1) if -spec.ndim <= dim_of(case) < spec.ndim else values

    y = along("y")
    return y[..., 1:] + y[..., :-1], np.diff(along("x")) if "x" in case.tensors else np.array(case.kwargs.get("dx", 1))


def _trapezoid_accuracy(case: Case) -> Accuracy:
    """Each area is rounded, also where neighbouring ones cancel whatever the samples are."""
    areas = np.abs(np.multiply(*_sums_and_widths(case)))
    return ACCUMULATING.but(stepwise=True, floor=float(areas.max(initial=0, where=np.isfinite(areas))))


def _integer_steps(case: Case) -> dict[str, bool]:
    """Whether a sum, difference or product of the formula leaves the range of an integer operand's dtype."""
    y, x = case.tensors["y"], case.tensors.get("x")
    sums, widths = _sums_and_widths(case)
    ends = np.moveaxis(y.array + 0.0, dim_of(case), -1)[..., [0, -1]].sum(-1)
    steps = [(sums, y.dtype), (ends, y.dtype), (sums * widths, common_dtype(y, x)), *([(widths, x.dtype)] if x else [])]
    return {"wraps": any(((v < d.min) | (np.abs(v) >= d.max)).any() for v, d in steps if not d.inexact)}


TRAPEZOID: dict[str, Any] = {
    "traits": _integer_steps,
    "accuracy": _trapezoid_accuracy,
    "operands": ["y", "x"],
    "int_to_float": True,
    "batch": _trapezoid_batch,
}
op("torch.trapezoid", _trapezoid_inputs, reference=_trapezoids(np.sum), aliases=["torch.trapz"], **TRAPEZOID)
op("torch.cumulative_trapezoid", _trapezoid_inputs, reference=_trapezoids(np.cumsum), **TRAPEZOID)
