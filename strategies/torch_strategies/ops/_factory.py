"""What factories and samplers share: the options of a new tensor, and promises about it that are true or false."""

from collections.abc import Callable
from typing import Any

from ..case import DEVICE, OMIT, Case, Named, args
from ..draw import Draw
from ..dtype import ALL, DType, float32
from ..entry import Generator
from ..layout import Shape

Promise = str | Callable[[Case], str]
Default = DType | Callable[[Case], DType]
UNPINNED = {"pin_memory": "it needs an accelerator, and changes no value"}
_RANKED_FORMATS = {4: "torch.channels_last", 5: "torch.channels_last_3d"}


def promised(values: Callable[..., Any] | None = None, **promises: Promise) -> dict[str, Any]:
    """An `identity` and its `reference`: each promise is source over `r` that must be true, and `r` has `values`."""

    def identity(case: Case) -> str:
        parts = [f"{name}=bool({text(case) if callable(text) else text})" for name, text in promises.items()]
        return f"dict({'values=r, ' * bool(values)}{', '.join(parts)})"

    def reference(*positional: Any, **keywords: Any) -> list[Any]:
        return ([values(*positional, **keywords)] if values else []) + [True] * len(promises)

    return {"identity": identity, "reference": reference}


def dtype_of(case: Case, default: Default = float32) -> DType:
    """The dtype that a case asks for."""
    dtype: DType = case.kwargs.get("dtype") or (default(case) if callable(default) else default)
    return dtype


def input_dtype(case: Case) -> DType:
    return case.tensors["input"].dtype


def shape_of(case: Case) -> Shape:
    """The shape that a case asks for."""
    return tuple(case.args["size"]) if "size" in case.args else case.tensors["input"].shape


def has_shape(case: Case) -> str:
    return f"r.shape == {shape_of(case)}"


def as_asked(default: Default = float32) -> dict[str, Promise]:
    """The promises that the options of a new tensor make."""

    def memory_format(case: Case) -> str:
        asked = case.kwargs.get("memory_format")
        if asked is not None and asked.path != "torch.preserve_format":
            return "r.is_contiguous(memory_format={memory_format})"
        like = case.tensors.get("input") if "size" not in case.args else None
        if like is None or {"gapped", "expanded"} & set(like.layout.tags(like.shape)):
            return "True"
        return "not r.numel() or all(r.stride(d) == {input}.stride(d) for d in range(r.ndim) if r.size(d) > 1)"

    return {
        "dtype": lambda case: f"r.dtype == {dtype_of(case, default)}",
        "requires_grad": lambda case: f"r.requires_grad == {case.kwargs.get('requires_grad', False)}",
        "memory_format": memory_format,
    }


def new(generate: Generator, default: Default = float32, *, grad: bool = True) -> Generator:
    """Add the options of a new tensor. `dtype=` is left out only where the `default` is the case's dtype."""

    def generate_with_options(draw: Draw) -> Case:
        case = generate(draw)
        implied = dtype_of(case, default) is draw.dtype and draw.flag()
        return case.options(
            dtype=OMIT if implied else draw.dtype,
            layout=draw.maybe(Named("torch.strided"), 0.1),
            device=draw.maybe(DEVICE, 0.3) if "input" in case.tensors else DEVICE,
            requires_grad=draw.maybe(draw.dtype.inexact, 0.1) if grad else OMIT,
        )

    return generate_with_options


def sized(draw: Draw) -> Case:
    return args(size=draw.shape())


def memory_formats(rank: int) -> list[Named]:
    return [Named(path) for path in ("torch.contiguous_format", _RANKED_FORMATS.get(rank)) if path]


def model(draw: Draw) -> Case:
    """The tensor that a new one takes after. Its values do not matter, so it takes no gradient."""
    return args(input=draw.tensor(draw.shape(), draw.choice(ALL) if draw.flag(0.3) else None, constant=True))


def like(draw: Draw) -> Case:
    case = model(draw)
    formats = memory_formats(case.tensors["input"].ndim)
    return case.options(memory_format=draw.option(*formats[::-1], Named("torch.preserve_format")))


def followed_by(generate: Generator, more: Callable[[Draw], dict[str, Any]]) -> Generator:
    """`generate` with more positional arguments."""

    def generate_more(draw: Draw) -> Case:
        case = generate(draw)
        return args(**case.args, **more(draw)).options(**case.kwargs)

    return generate_more


def rarely_more(events: str, chance: float) -> str:
    """Source that says that a mask of independent events is true no more often than Hoeffding's bound allows."""
    return f"(lambda e: e.sum() <= {chance:.9g} * e.numel() + 4 * e.numel() ** 0.5)({events})"
