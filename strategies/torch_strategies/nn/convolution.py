"""Convolution layers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..case import OMIT, Case, args
from ..draw import Draw
from ..dtype import Array
from ..entry import Generator
from ..ops._convolution import (
    CONVOLUTION,
    convolution,
    convolution_traits,
    convolved,
    convolved_transposed,
    transposed_convolution,
    transposed_sizes,
)
from ..ops._window import RANKS, samples, spelled
from ._module import built, module
from ._spatial import functional_call

_WINDOW = ("stride", "padding", "dilation")
_SHAPES = ("in_channels", "out_channels", "kernel_size", "bias")


def _layer(draw: Draw, case: Case, out_channels: int, **options: Any) -> Case:
    x, weight, bias = case.args["input"], case.args["weight"], case.kwargs.get("bias", OMIT)
    init = {
        "in_channels": x.shape[1 - weight.ndim],
        "out_channels": out_channels,
        "kernel_size": spelled(draw, weight.shape[2:]),
        **case.kwargs,
        "bias": False if bias is OMIT else draw.maybe(True, 0.1),
    }
    return built(draw, args(input=x), init | options, {"weight": weight, "bias": bias})


def _forward(rank: int, draw: Draw) -> Case:
    mode = draw.choice(("zeros", "zeros", "zeros", "reflect", "replicate", "circular"))
    case = convolution(rank, draw, mode)
    return _layer(draw, case, case.args["weight"].shape[0], padding_mode=draw.maybe(mode, 0.1 + (mode != "zeros")))


def _transposed(rank: int, draw: Draw) -> Case:
    case = transposed_convolution(rank, draw)
    x, weight, given = case.args["input"], case.args["weight"], case.kwargs
    channels = weight.shape[1] * given.get("groups", 1)
    if not draw.flag(0.25):
        return _layer(draw, case, channels, padding_mode=draw.maybe("zeros", 0.1))
    window = {name: given[name] for name in (*_WINDOW, "output_padding") if name in given}
    sizes = transposed_sizes(x.shape[-rank:], weight.shape[2:], **window)
    # A size that includes the batch would not suit a part of the batch.
    front = (channels,) if x.ndim == rank + 1 and draw.flag() else ()
    return _layer(draw, case, channels, output_padding=OMIT).options(output_size=(*front, *sizes))


def _reference(convolve: Callable[..., Array], m: Any, x: Array, **forward: Any) -> Array:
    options = {name: value for name, value in m.init.items() if name not in _SHAPES and value != "zeros"}
    return convolve(x, **m.state, **options, **forward)


def _functional(function: str, case: Case) -> str:
    """The functions have no padding mode and no output size."""
    if case.init.get("padding_mode", "zeros") != "zeros" or case.kwargs:
        return ""
    options = {name: value for name, value in case.init.items() if name not in (*_SHAPES, "padding_mode")}
    return functional_call(function, case.args | case.state | options)


def _lazy(generate: Generator, draw: Draw) -> Case:
    case = generate(draw)
    return replace(case, init={name: value for name, value in case.init.items() if name != "in_channels"})


def _after_first_call(rank: int, case: Case) -> str:
    """A first call on zeros infers the shapes, which the drawn parameters must then have."""
    if not case.state:
        return ""
    shape, size = (1, *case.tensors["input"].shape[-rank - 1 :]), ", {output_size}" * ("output_size" in case.kwargs)
    zeros = f"torch.zeros({shape}).to(module.weight.device, module.weight.dtype)"
    first = f"module({zeros}{size and f'{size}[{-rank}:]'})"
    state = "{{name: value.expand_as(getattr(module, name)) for name, value in {state}.items()}}"
    call = f"torch.func.functional_call(module, {state}, ({{input}}{size},))"
    return f"(torch.nn.parameter.is_lazy(module.weight) and {first}, {call})[1]"


for rank in RANKS:
    for name, function, generate, convolve in (
        (f"Conv{rank}d", f"conv{rank}d", partial(_forward, rank), convolved),
        (f"ConvTranspose{rank}d", f"conv_transpose{rank}d", partial(_transposed, rank), convolved_transposed),
    ):
        layer = partial(
            module,
            reference=partial(_reference, convolve),
            functional=partial(_functional, function),
            accuracy=CONVOLUTION,
            traits=convolution_traits,
            batch=samples(rank),
        )
        layer(f"torch.nn.{name}", generate, cost=4)
        layer(f"torch.nn.Lazy{name}", partial(_lazy, generate), template=partial(_after_first_call, rank), cost=5)
