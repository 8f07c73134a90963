"""Generators and references for convolutions."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..accuracy import ACCUMULATING
from ..case import OMIT, Case, args
from ..draw import Draw
from ..dtype import Array, int64
from ..layout import Shape
from ..style import MEDIUM
from ..value import FINITE, Range
from ._padding import most_padding, padded
from ._window import (
    Axis,
    axes_of,
    draw_axes,
    each,
    gathered,
    given,
    image,
    scattered,
    sizes_of,
    sliding,
    spelled,
    window_options,
)

CONVOLUTION = ACCUMULATING.but(terms=lambda case: case.tensors["weight"].numel if "weight" in case.tensors else 0)
_LARGE_BATCHES = (1024, 2049, 4100)


class Layer(NamedTuple):
    """The sizes of a convolution. The channel counts are those of one group."""

    axes: list[Axis]
    batch: Shape
    groups: int
    inputs: int
    outputs: int

    @property
    def kernel(self) -> Shape:
        return tuple(axis.kernel for axis in self.axes)

    @property
    def input_shape(self) -> Shape:
        return (*self.batch, self.groups * self.inputs, *sizes_of(self.axes))

    @property
    def output_shape(self) -> Shape:
        return (*self.batch, self.groups * self.outputs, *(axis.steps() for axis in self.axes))

    @property
    def weight_shape(self) -> Shape:
        return (self.groups * self.outputs, self.inputs, *self.kernel)

    def options(self, draw: Draw) -> dict[str, Any]:
        return window_options(draw, self.axes) | {"groups": self.groups if self.groups > 1 else draw.maybe(1, 0.1)}


def finite_if_padded(draw: Draw, pads: bool) -> Range | None:
    """Padding is documented as implicit, so whether its zeros turn a non-finite factor into NaN is left open."""
    return FINITE if pads and draw.dtype.inexact else None


def has_every_kernel(draw: Draw) -> bool:
    """Dilated and transposed convolutions are "not implemented" for integers narrower than int64."""
    return draw.dtype.inexact or draw.dtype is int64


def draw_layer(draw: Draw, rank: int, *, unbatched: bool = True) -> Layer:
    """Sometimes thousands of tiny samples, over which the gradients of the parameters are summed."""
    if draw.regime.volume >= MEDIUM.volume and draw.flag(0.15):
        batch = (draw.choice(_LARGE_BATCHES),)
        return Layer(draw_axes(draw, rank, tiny=True), batch, draw.choice((1, 1, 2)), 1, draw.integer(1, 2))
    groups = draw.size(1, 64) if draw.flag(0.4) else 1
    depthwise = groups > 1 and draw.flag(0.4)
    inputs = 1 if depthwise else draw.size(1, 300)
    axes = draw_axes(draw, rank, dilated=has_every_kernel(draw))
    outputs = draw.integer(1, 2) if depthwise else draw.size(1, 300)
    return Layer(axes, () if unbatched and draw.flag(0.2) else (draw.size(),), groups, inputs, outputs)


def _bias(draw: Draw, channels: int) -> Any:
    return OMIT if draw.flag(0.35) else draw.tensor((channels,))


def convolution(rank: int, draw: Draw, padding_mode: str = "zeros", *, plain: bool = False) -> Case:
    """`plain` keeps to a batched input and numbers for padding."""
    layer = draw_layer(draw, rank, unbatched=not plain)
    named = draw.choice(("same", "same", "valid")) if not plain and draw.flag(0.2) else ""
    axes = []
    for axis in layer.axes:
        if named:
            axis = axis._replace(padding=0, stride=1 if named == "same" else axis.stride)
        widest = axis.span // 2 if named == "same" else axis.padding
        size = max(axis.size, axis.span if named == "valid" else 1)
        axes.append(axis._replace(size=size + max(widest - most_padding(padding_mode, size), 0)))
    layer = layer._replace(axes=axes)
    pads = named == "same" or any(axis.padding for axis in axes)
    weight = draw.tensor(layer.weight_shape, within=finite_if_padded(draw, pads and padding_mode == "zeros"))
    call = args(input=image(draw, layer.input_shape), weight=weight)
    options = layer.options(draw) | ({"padding": named} if named else {})
    return call.options(bias=_bias(draw, weight.shape[0]), **options)


def transposed_convolution(rank: int, draw: Draw, *, plain: bool = False) -> Case:
    """The adjoint of a drawn convolution. `output_padding` restores what its stride left over."""
    layer = draw_layer(draw, rank, unbatched=not plain)
    left_over = [(axis.size + 2 * axis.padding - axis.span) % axis.stride for axis in layer.axes]
    # It is documented as a convolution over an input that is padded and spread out with zeros.
    weight = draw.tensor(layer.weight_shape, within=finite_if_padded(draw, True))
    call = args(input=image(draw, layer.output_shape), weight=weight)
    bias = _bias(draw, layer.groups * layer.inputs)
    return call.options(bias=bias, output_padding=spelled(draw, left_over, 0), **layer.options(draw))


def _filters(weight: Array, groups: int) -> Array:
    """One matrix for each group, with a row for each output channel."""
    return weight.reshape(groups, len(weight) // groups, math.prod(weight.shape[1:]))


def _with_bias(result: Array, bias: Array | None, rank: int) -> Array:
    return result if bias is None else result + bias.reshape(-1, *(1,) * rank)


def columns(x: Array, at: Array, groups: int = 1) -> Array:
    """For each group, a matrix with a column for each window, holding what lies under it in every channel."""
    rank, taps = at.ndim - 1, at.shape[-1]
    under = gathered(x, np.moveaxis(at, -1, 0))
    return under.reshape(*x.shape[: -rank - 1], groups, x.shape[-rank - 1] // groups * taps, at.size // taps)


def summed_columns(matrix: Array, at: Array, sizes: Shape) -> Array:
    """The adjoint of `columns`, from matrices whose groups are joined."""
    taps = at.shape[-1]
    under = matrix.reshape(*matrix.shape[:-2], matrix.shape[-2] // taps, taps, *at.shape[:-1])
    return scattered(np.moveaxis(under, -at.ndim, -1), at, sizes)


def convolved(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
) -> Array:
    rank = weight.ndim - 2
    axes = axes_of(x.shape[-rank:], weight.shape[2:], stride, 0 if isinstance(padding, str) else padding, dilation)
    widths = [((a.span - 1) // 2, a.span // 2) if padding == "same" else (a.padding,) * 2 for a in axes]
    x = padded(x, sum(reversed(widths), ()), padding_mode.replace("zeros", "constant"))
    at = sliding(axes_of(x.shape[-rank:], weight.shape[2:], stride, 0, dilation))
    result = _filters(weight, groups) @ columns(x, at, groups)
    return _with_bias(result.reshape(*x.shape[: -rank - 1], len(weight), *at.shape[:-1]), bias, rank)


def input_gradient(sizes: Shape, weight: Array, incoming: Array, groups: int = 1, **window: Any) -> Array:
    rank = weight.ndim - 2
    at = sliding(axes_of(tuple(sizes[-rank:]), weight.shape[2:], **window))
    front, windows = incoming.shape[: -rank - 1], math.prod(incoming.shape[-rank:])
    matrix = _filters(weight, groups).swapaxes(1, 2) @ incoming.reshape(*front, groups, len(weight) // groups, windows)
    return summed_columns(matrix.reshape(*front, groups * matrix.shape[-2], windows), at, tuple(sizes[-rank:]))


def weight_gradient(x: Array, shape: Shape, incoming: Array, groups: int = 1, **window: Any) -> Array:
    under = columns(x, sliding(axes_of(x.shape[2:], shape[2:], **window)), groups)
    rows = incoming.reshape(len(x), groups, shape[0] // groups, under.shape[-1])
    return np.asarray((rows @ under.swapaxes(2, 3)).sum(0).reshape(shape))


def transposed_sizes(sizes: Shape, kernel: Any, output_padding: Any = 0, **window: Any) -> Shape:
    extras = each(output_padding, len(sizes))
    axes = axes_of(sizes, kernel, **window)
    return tuple(
        (a.size - 1) * a.stride - 2 * a.padding + a.span + extra for a, extra in zip(axes, extras, strict=True)
    )


def convolved_transposed(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    output_padding: Any = 0,
    groups: int = 1,
    output_size: Shape = (),
    **window: Any,
) -> Array:
    rank = weight.ndim - 2
    sizes = output_size or transposed_sizes(x.shape[-rank:], weight.shape[2:], output_padding, **window)
    return _with_bias(input_gradient(sizes, weight, x, groups, **window), bias, rank)


def convolution_traits(case: Case) -> dict[str, Any]:
    """How the windows meet the input, of the convolution itself or of the one whose adjoint or gradient it is."""
    options = given(case)
    kernel = (options.get("weight_size") or options["weight"].shape)[2:]
    sizes = (options.get("input_size") or options["input"].shape)[-len(kernel) :]
    window = {name: options[name] for name in ("stride", "padding", "dilation") if name in options}
    if isinstance(named := window.get("padding"), str):
        window["padding"] = [a.span // 2 * (named == "same") for a in axes_of(sizes, kernel, **window | {"padding": 0})]
    if options.get("transposed", "transpose" in case.op.lower()):
        wanted = options.get("output_size", ())[-len(kernel) :]
        sizes = wanted or transposed_sizes(sizes, kernel, options.get("output_padding", 0), **window)
    axes = axes_of(sizes, kernel, **window)
    return {
        "reads_only_padding": any(axis.outside().all() for axis in axes),
        "kernel_exceeds_input": any(axis.span > axis.size for axis in axes),
        "one_sample": "input" in case.tensors and math.prod(options["input"].shape[: -len(kernel) - 1]) == 1,
        # The order of dims of length 1 has no layout tag, but it decides which kernel runs.
        "permuted": any(spec.layout.order for spec in case.tensors.values()),
    }
