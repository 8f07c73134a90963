"""Modules that hold the options of a function, and so share its generator and reference."""

from collections.abc import Sequence
from typing import Any

from ..case import Built, Case
from ..draw import Draw
from ..entry import Op
from ..ops._window import F, Spatial, given
from ..source import literal
from ._module import built, module

# The function has its own entry, so fewer cases are spent on the same kernel here.
_COST = 4


def functional_call(function: str, arguments: dict[str, Any]) -> str:
    return f"{F}.{function}({', '.join(f'{key}={literal(value, key)}' for key, value in arguments.items())})"


def holding_options(name: str, function: str, shared: Spatial, forward: Sequence[str] = (), **facts: Any) -> Op:
    """The function's `input` and the arguments in `forward` go to the call, and the others to the module."""
    passed = ("input", *forward)

    def generate(draw: Draw) -> Case:
        case = shared.generate(draw)
        call = Case(
            args={key: value for key, value in case.args.items() if key in passed},
            kwargs={key: value for key, value in case.kwargs.items() if key in passed},
        )
        held = {key: value for key, value in case.arguments.items() if key not in passed}
        buffers = {key: spec for key, spec in case.tensors.items() if key in held}
        blanks = {key: Built("torch.zeros", (spec.shape,)) for key, spec in buffers.items()}
        return built(draw, call, held | blanks, buffers)

    def reference(m: Any, *inputs: Any, **options: Any) -> Any:
        return shared.reference(*inputs, **options, **m.init | m.state)

    usual = {"cost": _COST, "functional": lambda case: functional_call(function, given(case))}
    return module(f"torch.nn.{name}", generate, reference=reference, **usual | shared.facts | facts)
