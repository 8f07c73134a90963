"""Convolutions, and their gradients as functions."""

from functools import partial
from typing import Any

from ..case import Case, args
from ..catalog import leave_out, op
from ..draw import Draw
from ..dtype import Array
from ..entry import Batch, leading
from ._convolution import (
    CONVOLUTION,
    convolution,
    convolution_traits,
    convolved,
    convolved_transposed,
    draw_layer,
    finite_if_padded,
    has_every_kernel,
    input_gradient,
    transposed_convolution,
    weight_gradient,
)
from ._window import RANKS, F, each, image, samples

_convolution = partial(op, accuracy=CONVOLUTION, traits=convolution_traits, cost=3)


def _either_direction(draw: Draw) -> Case:
    rank, transposed = draw.choice((2, 1, 3)), has_every_kernel(draw) and draw.flag()
    case = (transposed_convolution if transposed else convolution)(rank, draw, plain=True)
    given = case.kwargs
    return args(
        **case.args,
        bias=given.get("bias"),
        stride=each(given.get("stride", 1), rank),
        padding=each(given.get("padding", 0), rank),
        dilation=each(given.get("dilation", 1), rank),
        transposed=transposed,
        output_padding=each(given.get("output_padding", 0), rank),
        groups=given.get("groups", 1),
    )


def _convolved_either_way(x: Array, weight: Array, bias: Array | None, *options: Any) -> Array:
    stride, padding, dilation, transposed, output_padding, groups = options
    convolve = partial(convolved_transposed, output_padding=output_padding) if transposed else convolved
    return convolve(x, weight, bias, stride=stride, padding=padding, dilation=dilation, groups=groups)


def _time_first(draw: Draw) -> Case:
    layer = draw_layer(draw, 1, unbatched=False)
    size, kernel, _, pad, _ = layer.axes[0]
    weight = draw.tensor((kernel, layer.inputs, layer.outputs), within=finite_if_padded(draw, bool(pad)))
    x = draw.tensor((size, *layer.batch, layer.inputs))
    return args(input=x, weight=weight, bias=draw.tensor((layer.outputs,))).options(pad=pad or draw.maybe(0))


def _convolved_time_first(x: Array, weight: Array, bias: Array, pad: int = 0) -> Array:
    return convolved(x.transpose(1, 2, 0), weight.T, bias, padding=pad).transpose(2, 0, 1)


def _for_input(rank: int, draw: Draw) -> Case:
    layer = draw_layer(draw, rank, unbatched=False)
    weight = draw.tensor(layer.weight_shape, within=finite_if_padded(draw, True))
    call = args(input_size=layer.input_shape, weight=weight, incoming=draw.tensor(layer.output_shape))
    return call.options(**layer.options(draw))


def _for_weight(rank: int, draw: Draw) -> Case:
    layer = draw_layer(draw, rank, unbatched=False)
    incoming = draw.tensor(layer.output_shape, within=finite_if_padded(draw, any(a.padding for a in layer.axes)))
    call = args(input=image(draw, layer.input_shape), weight_size=layer.weight_shape, incoming=incoming)
    return call.options(**layer.options(draw))


for rank in RANKS:
    for name, generate, reference in (
        (f"conv{rank}d", convolution, convolved),
        (f"conv_transpose{rank}d", transposed_convolution, convolved_transposed),
    ):
        _convolution(
            f"{F}.{name}", partial(generate, rank), reference=reference, batch=samples(rank), aliases=[f"torch.{name}"]
        )
    _convolution(f"torch.nn.grad.conv{rank}d_input", partial(_for_input, rank), reference=input_gradient, cost=5)
    _convolution(
        f"torch.nn.grad.conv{rank}d_weight",
        partial(_for_weight, rank),
        reference=weight_gradient,
        accuracy=CONVOLUTION.but(terms=lambda case: case.tensors["incoming"].numel),
        cost=5,
    )
_convolution("torch.convolution", _either_direction, reference=_convolved_either_way, batch=leading("input"))
_convolution(
    f"{F}.conv_tbc",
    _time_first,
    reference=_convolved_time_first,
    batch=lambda case: Batch({"input": 1}, 1),
    traits=None,
    aliases=["torch.conv_tbc"],
)
leave_out(
    "an undocumented entry to one backend's kernel, which the general op reaches on that backend",
    *(
        f"torch.{lib}_convolution{end}"
        for lib in ("cudnn", "miopen")
        for end in ("", "_add_relu", "_relu", "_transpose")
    ),
    "torch.miopen_depthwise_convolution",
    "torch.mkldnn_convolution",
)
