"""Linear layers."""

from ..case import OMIT, Case, args
from ..draw import Draw
from ..entry import leading
from ._module import built, module


def _linear(draw: Draw) -> Case:
    inputs, outputs, bias = draw.size(), draw.size(), draw.option(False, True)
    call = args(input=draw.tensor((*draw.shape(0, 3), inputs)))
    state = {"weight": draw.tensor((outputs, inputs)), "bias": OMIT if bias is False else draw.tensor((outputs,))}
    return built(draw, call, {"in_features": inputs, "out_features": outputs, "bias": bias}, state)


module(
    "torch.nn.Linear",
    _linear,
    reference=lambda m, x: x @ m.state["weight"].T + m.state.get("bias", 0),
    functional=lambda case: f"torch.nn.functional.linear({', '.join(case.tensors)})",
    batch=leading("input", min_rank=2, optional=True),
)
