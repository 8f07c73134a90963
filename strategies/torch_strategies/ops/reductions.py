"""Reductions to one value for each row."""

import math
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, EXACT
from ..case import Case
from ..draw import Draw
from ..dtype import Array
from ._reduction import reduced_input, reduction, wider_dtype

SUM = ACCUMULATING.but(degree=1)
NONEMPTY = reduced_input(nonempty=True)
ONE_DIM = reduced_input(dims="one", nonempty=True)
DTYPE = {"dtype": wider_dtype}


def _variance(x: Array, correction: float | None = None, unbiased: bool = True) -> Array:
    deviations = x - x.sum(-1, keepdims=True) / x.shape[-1]
    freedom = max(0, x.shape[-1] - (unbiased if correction is None else correction))
    return np.asarray((np.abs(deviations) ** 2).sum(-1) / np.float64(freedom))


def _mean(x: Array) -> Array:
    return np.asarray(x.sum(-1) / np.float64(x.shape[-1]))


def _correction(draw: Draw, case: Case) -> Any:
    return draw.option(0, 1, 2, 0.5)


def _without_nan(x: Array) -> Array:
    return np.where(np.isnan(x), 0, x)


reduction("torch.sum", lambda x: x.sum(-1), accuracy=SUM, options=DTYPE, out_sets_dtype=True)
reduction("torch.mean", _mean, accuracy=SUM, options=DTYPE, out_sets_dtype=True)
reduction("torch.amax", lambda x: x.max(-1), NONEMPTY, accuracy=EXACT)
reduction("torch.var", _variance, options={"correction": _correction})
reduction(
    "torch.prod",
    lambda x: x.prod(-1),
    reduced_input(dims="one"),
    accuracy=ACCUMULATING.but(degree=math.inf),
    options=DTYPE,
    out_sets_dtype=True,
)
