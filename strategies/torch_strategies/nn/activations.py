"""Activation modules."""

import numpy as np

from ..accuracy import ACCUMULATING
from ..case import OMIT, Case, args
from ..draw import Draw
from ..entry import leading
from ..ops._layers import log_softmax
from ._functional import wrapping
from ._module import built, module

for _name in (
    *("CELU", "ELU", "GELU", "GLU", "Hardshrink", "Hardsigmoid", "Hardswish", "LogSigmoid", "Mish", "ReLU", "ReLU6"),
    *("SELU", "SiLU", "Sigmoid", "Softplus", "Softshrink", "Softsign", "Tanh", "Tanhshrink", "Threshold"),
):
    wrapping(_name, _name.lower())
wrapping("LeakyReLU", "leaky_relu")
wrapping("RReLU", "rrelu", mode="training")
for _name, _function in {"Softmax": "softmax", "Softmin": "softmin", "LogSoftmax": "log_softmax"}.items():
    wrapping(_name, _function, init=lambda draw, call: {"dtype": OMIT})


def _distinct_bounds(draw: Draw, call: Case) -> dict[str, float]:
    """Unlike the function, the module wants max_val above min_val."""
    low, high = call.kwargs.get("min_val", -1), call.kwargs.get("max_val", 1)
    return {"min_val": 0, "max_val": 2} if low == high else {}


def _prelu_inputs(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    return args(input=x, weight=draw.tensor(draw.choice([x.shape[1:2] or (1,), (1,)])))


wrapping("Hardtanh", "hardtanh", init=_distinct_bounds)
wrapping(
    "PReLU",
    "prelu",
    inputs=_prelu_inputs,
    init=lambda draw, call: {"num_parameters": call.args["weight"].numel, "init": draw.option(0.1, -1.0)},
)
module(
    "torch.nn.Softmax2d",
    lambda draw: built(draw, args(input=draw.tensor(draw.shape(3, 4))), {}),
    reference=lambda m, x: np.exp(log_softmax(x, -3)),
    accuracy=ACCUMULATING.but(degree=0),
    batch=leading("input", min_rank=4, optional=True),
)
