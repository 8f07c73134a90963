"""Generators and references for pooling."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, COPY, EXACT, Accuracy
from ..case import OMIT, Case, args
from ..draw import Draw
from ..dtype import INEXACT, Array, int64
from ..entry import leading
from ..layout import Shape
from ..value import Range, uniform
from ._window import (
    PADDING,
    Axis,
    Spatial,
    axes_of,
    draw_axes,
    each,
    flat_planes,
    gathered,
    given,
    image,
    kernel_size,
    planes,
    positions,
    samples,
    sizes_of,
    sliding,
    spelled,
    window_options,
)

MEAN = ACCUMULATING.but(degree=1)


def _pooled_input(draw: Draw, axes: list[Axis]) -> Case:
    call = args(input=image(draw, (*planes(draw), *sizes_of(axes))), kernel_size=kernel_size(draw, axes))
    return call.options(
        **window_options(draw, axes, pooling=True) | {"dilation": OMIT}, ceil_mode=draw.option(True, True, False)
    )


def _fitting_axes(draw: Draw, rank: int, *, padded: bool) -> list[Axis]:
    axes = draw_axes(draw, rank, pooling=True, padded=padded, dilated=False)
    # avg_pool3d refuses an "input image smaller than kernel size", whatever the padding.
    return [axis._replace(size=max(axis.size, axis.kernel)) for axis in axes] if rank == 3 else axes


def _window_traits(rank: int, case: Case) -> dict[str, Any]:
    options = given(case)
    window = {name: options[name] for name in ("padding", "dilation") if name in options}
    axes = axes_of(case.tensors["input"].shape[-rank:], options["kernel_size"], options.get("stride"), **window)
    outside = [axis.outside(options.get("ceil_mode", False)) for axis in axes]
    return {
        "window_overhangs": any(along.any() for along in outside),
        "window_in_padding": any(along.all(-1).any() for along in outside),
    }


def _quotient(total: Array, divisor: Any) -> Array:
    if total.dtype.kind != "i":
        return np.asarray(total / divisor)
    return np.asarray((total - np.fmod(total, divisor)) // divisor)


def average(rank: int) -> Spatial:
    def generate(draw: Draw) -> Case:
        return _pooled_input(draw, _fitting_axes(draw, rank, padded=True)).options(
            count_include_pad=draw.option(False, False, True),
            divisor_override=draw.maybe(draw.choice((3, 1, 2, 10)), 0.25) if rank > 1 else OMIT,
        )

    def reference(
        x: Array,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Array:
        axes = axes_of(x.shape[-rank:], kernel_size, stride, padding)
        at = counted = sliding(axes, ceil_mode)
        if count_include_pad:
            taps = [axis.taps(ceil_mode) + axis.padding for axis in axes]
            counted = positions(tuple(axis.size + 2 * axis.padding for axis in axes), taps)
        return _quotient(gathered(x, at).sum(-1), divisor_override or (counted != PADDING).sum(-1))

    return Spatial(generate, reference, {"accuracy": MEAN, "batch": samples(rank)})


def lowest(x: Array) -> Any:
    return -math.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min


def _maxima(values: Array, return_indices: bool) -> Any:
    return (values, values, np.ones(values.shape, bool)) if return_indices else values


def _maximum_facts(rank: int) -> dict[str, Any]:
    def observe(case: Case) -> str:
        """The index of any of several equal maxima is right, so compare what it selects, and that it is in range."""
        if not given(case).get("return_indices"):
            return ""
        index = f"r[1].clamp(0, {math.prod(case.tensors['input'].shape[-rank:]) - 1})"
        selected = f"{{input}}.flatten({-rank}).gather(-1, {index}.flatten({-rank})).view(r[1].shape)"
        return f"(r[0], {selected}, {index} == r[1])"

    return {"accuracy": EXACT, "batch": samples(rank), "observe": observe}


def maximum(rank: int) -> Spatial:
    def generate(draw: Draw) -> Case:
        axes = draw_axes(draw, rank, pooling=True)
        dilation = spelled(draw, [axis.dilation for axis in axes], 1)
        return _pooled_input(draw, axes).options(dilation=dilation, return_indices=draw.option(True, True, False))

    def reference(
        x: Array,
        kernel_size: Any,
        stride: Any = None,
        ceil_mode: bool = False,
        return_indices: bool = False,
        **window: Any,
    ) -> Any:
        at = sliding(axes_of(x.shape[-rank:], kernel_size, stride, **window), ceil_mode)
        return _maxima(gathered(x, at, lowest(x)).max(-1), return_indices)

    def traits(case: Case) -> dict[str, Any]:
        x = case.tensors["input"]
        # The order of dims of length 1 has no layout tag, but it decides which kernel runs.
        own = {"holds_lowest": bool((x.array == lowest(x.array)).any()), "permuted": bool(x.layout.order)}
        return _window_traits(rank, case) | own

    return Spatial(generate, reference, _maximum_facts(rank) | {"traits": traits})


def power_average(rank: int) -> Spatial:
    def generate(draw: Draw) -> Case:
        case = _pooled_input(draw, _fitting_axes(draw, rank, padded=False))
        power, kernel = draw.choice((2, 1, 2.0, 3, 1.5, 4, 0.5, math.inf)), case.args["kernel_size"]
        # Other powers of negative values, or roots of their sums, are NaN.
        x = draw.tensor(case.args["input"].shape, typical=None if power in (1, 2, 4, math.inf) else Range(0))
        call = args(input=x, norm_type=power, kernel_size=each(kernel, 1)[0] if rank == 1 else kernel)
        return call.options(**{name: value for name, value in case.kwargs.items() if name != "padding"})

    def reference(x: Array, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> Any:
        under = gathered(x, sliding(axes_of(x.shape[-rank:], kernel_size, stride), ceil_mode))
        return np.abs(under).max(-1) if math.isinf(norm_type) else (under**norm_type).sum(-1) ** (1 / norm_type)

    def accuracy(case: Case) -> Accuracy:
        power = given(case)["norm_type"]
        return EXACT if math.isinf(power) else ACCUMULATING.but(degree=max(power, 2), stepwise=True)

    def exempt_when(law: str, case: Case) -> str | None:
        options = given(case)
        if law not in ("gradient", "second_order") or options["norm_type"] != 1:
            return None
        window = {name: options[name] for name in ("kernel_size", "stride", "ceil_mode") if name in options}
        sums = reference(options["input"].array, 1, **window)
        return "the gradient is documented to be zero where a sum is" if (np.abs(sums) < 1e-5).any() else None

    facts = {"accuracy": accuracy, "batch": samples(rank), "traits": partial(_window_traits, rank)}
    return Spatial(generate, reference, facts | {"dtypes": INEXACT, "exempt_when": exempt_when})


def _adaptive_input(rank: int, draw: Draw) -> Case:
    sizes = draw.shape(rank, rank, low=1)
    wanted = [draw.choice((2, 1, 3, 1, size, size // 2 + 1, size + 1, max(size // 3, 1), 5)) for size in sizes]
    kept = [None if rank > 1 and draw.flag(0.1) else size for size in wanted]
    output_size = tuple(kept) if None in kept else draw.choice((1, 2, 3)) if draw.flag(0.25) else spelled(draw, kept)
    return args(input=image(draw, (*planes(draw), *sizes)), output_size=output_size)


def _adaptive_windows(sizes: Shape, output_size: Any) -> Array:
    taps = []
    for size, wanted in zip(sizes, each(output_size, len(sizes)), strict=True):
        count = wanted or size
        starts, ends = np.arange(count) * size // count, -(-np.arange(1, count + 1) * size // count)
        along = starts[:, None] + np.arange((ends - starts).max())
        taps.append(np.where(along < ends[:, None], along, PADDING))
    return positions(sizes, taps)


def adaptive_mean(rank: int, x: Array, output_size: Any) -> Array:
    at = _adaptive_windows(x.shape[-rank:], output_size)
    return _quotient(gathered(x, at).sum(-1), (at != PADDING).sum(-1))


def adaptive_average(rank: int) -> Spatial:
    return Spatial(
        partial(_adaptive_input, rank), partial(adaptive_mean, rank), {"accuracy": MEAN, "batch": samples(rank)}
    )


def adaptive_maximum(rank: int) -> Spatial:
    def generate(draw: Draw) -> Case:
        return _adaptive_input(rank, draw).options(return_indices=draw.option(True, True, False))

    def reference(x: Array, output_size: Any, return_indices: bool = False) -> Any:
        return _maxima(gathered(x, _adaptive_windows(x.shape[-rank:], output_size), lowest(x)).max(-1), return_indices)

    return Spatial(generate, reference, _maximum_facts(rank))


def _fractional_input(rank: int, draw: Draw) -> Case:
    axes = draw_axes(draw, rank, pooling=True, padded=False, dilated=False)
    # The 3-d kernel asks for one more element than the windows need.
    sizes = tuple(axis.size + (rank == 3) for axis in axes)
    counts = [draw.integer(1, axis.size - axis.kernel + 1) for axis in axes]
    ratios = [(count + 0.5) / size for count, size in zip(counts, sizes, strict=True)]
    front = planes(draw)
    call = args(input=image(draw, (*front, *sizes)), kernel_size=kernel_size(draw, axes))
    by_ratio = max(ratios) < 1 and draw.flag(0.4)
    call = call.options(
        **{"output_ratio" if by_ratio else "output_size": spelled(draw, ratios if by_ratio else counts)}
    )
    call = call.options(return_indices=draw.option(True, True, False))
    slack = np.array([max(size - axis.kernel, 1) for size, axis in zip(sizes, axes, strict=True)])
    if draw.flag(0.3) or (slack * counts).max() * draw.dtype.eps > 0.1:
        return call
    # Samples midway between those at which a window moves, so that rounding cannot move it.
    shape = (*(1, *front)[-2:], rank)
    offsets = (np.floor(uniform(draw.seed(), math.prod(shape)).reshape(shape) * slack) + 0.5) / slack
    return call.options(_random_samples=draw.literal(offsets[..., ::-1] if rank == 2 else offsets, constant=True))


def fractional_maximum(rank: int) -> Spatial:
    def reference(
        x: Array,
        kernel_size: Any,
        output_size: Any = None,
        output_ratio: Any = None,
        return_indices: bool = False,
        _random_samples: Array | None = None,
    ) -> Any:
        """Without samples, only the windows in the corners are known."""
        offsets = np.zeros(rank) if _random_samples is None else _random_samples.reshape(*x.shape[:-rank], rank)
        offsets = offsets[..., ::-1] if rank == 2 else offsets
        unknown = np.zeros((), bool)
        for dim, axis in enumerate(axes_of(x.shape[-rank:], kernel_size)):
            count = each(output_size, rank)[dim] or int(axis.size * each(output_ratio, rank)[dim])
            last, offset, index = axis.size - axis.kernel, offsets[..., dim, None], np.arange(count)
            step = last / max(count - 1, 1)
            starts = np.where(index == count - 1, last, np.floor((index + offset) * step) - np.floor(offset * step))
            starts = np.expand_dims(starts.astype(int), [d - rank for d in range(rank) if d != dim])
            starts = starts.reshape((1,) * (x.ndim - starts.ndim) + starts.shape)
            x = np.max([np.take_along_axis(x, starts + tap, dim - rank) for tap in range(axis.kernel)], 0)
            unknown = unknown[..., None] | ((index > 0) & (index < count - 1) & (_random_samples is None))
        return _maxima(np.ma.array(x, mask=np.broadcast_to(unknown, x.shape)), return_indices)

    facts: dict[str, Any] = {"random": lambda case: "_random_samples" not in given(case)}
    facts["batch"] = leading("input", "_random_samples", min_rank=rank + 2)
    return Spatial(partial(_fractional_input, rank), reference, _maximum_facts(rank) | facts)


def _unpooled_sizes(axes: list[Axis]) -> Shape:
    return tuple((axis.size - 1) * axis.stride + axis.kernel - 2 * axis.padding for axis in axes)


def unpooling(rank: int) -> Spatial:
    def generate(draw: Draw) -> Case:
        # Repeated indices are documented as nondeterministic, so the output has room for distinct ones.
        axes = draw_axes(draw, rank, pooling=True, dilated=False)
        axes = [a._replace(size=a.steps(), padding=min(a.padding, (a.kernel - 1) // 2)) for a in axes]
        front, sizes, output_size = planes(draw), _unpooled_sizes(axes), OMIT
        if draw.flag(0.4):
            changes = [draw.integer(1 - axis.stride, axis.stride - 1) for axis in axes]
            sizes = tuple(max(size + change, a.size) for size, change, a in zip(sizes, changes, axes, strict=True))
            output_size = (*front, *sizes) if len(front) == 2 and draw.flag(0.3) else sizes
        x = draw.tensor((*front, *sizes_of(axes)))
        indices = draw.permutation((*front, math.prod(sizes)))[..., : math.prod(sizes_of(axes))].reshape(x.shape)
        call = args(input=x, indices=draw.literal(indices, int64), kernel_size=kernel_size(draw, axes))
        return call.options(**window_options(draw, axes, pooling=True) | {"dilation": OMIT}, output_size=output_size)

    def reference(
        x: Array, indices: Array, kernel_size: Any, stride: Any = None, padding: Any = 0, output_size: Shape = ()
    ) -> Array:
        sizes = output_size[-rank:] or _unpooled_sizes(axes_of(x.shape[-rank:], kernel_size, stride, padding))
        result = np.zeros((*x.shape[:-rank], math.prod(sizes)), x.dtype)
        np.put_along_axis(result, flat_planes(indices, rank), flat_planes(x, rank), -1)
        return result.reshape(*x.shape[:-rank], *sizes)

    return Spatial(generate, reference, {"accuracy": COPY, "batch": samples(rank, "indices")})
