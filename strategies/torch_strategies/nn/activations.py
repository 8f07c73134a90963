"""Activation modules."""

import numpy as np

from ..accuracy import ACCUMULATING
from ..case import OMIT, Case, args
from ..draw import Draw
from ..entry import leading
from ..ops._elementwise import TENSOR, operands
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
    wrapping(_name, _function, without=["dtype"])


def _distinct_bounds(draw: Draw) -> Case:
    """Unlike the function, the module wants max_val above min_val."""
    low, high = draw.choice(
        [(0, 3), (1, 6)]
        + [(OMIT, OMIT), (-2, OMIT)] * (draw.dtype.min < 0)
        + [(-0.25, 0.5), (OMIT, np.inf)] * draw.dtype.inexact
    )
    return operands({"input": TENSOR})(draw).options(min_val=low, max_val=high)


def _prelu_inputs(draw: Draw) -> Case:
    x = draw.tensor(draw.shape())
    return args(input=x, weight=draw.tensor(draw.choice([x.shape[1:2] or (1,), (1,)])))


wrapping(
    "Hardtanh",
    "hardtanh",
    inputs=_distinct_bounds,
    undrawn=dict.fromkeys(("min_value", "max_value"), "a deprecated name, which warns"),
)
wrapping(
    "PReLU",
    "prelu",
    inputs=_prelu_inputs,
    own={
        "num_parameters": lambda draw, call: call.args["weight"].numel,
        "init": lambda draw, call: draw.option(0.1, -1.0),
    },
)
module(
    "torch.nn.Softmax2d",
    lambda draw: built(draw, args(input=draw.tensor(draw.shape(3, 4))), {}),
    reference=lambda m, x: np.exp(log_softmax(x, -3)),
    accuracy=ACCUMULATING.but(degree=0),
    batch=leading("input", min_rank=4, optional=True),
)
