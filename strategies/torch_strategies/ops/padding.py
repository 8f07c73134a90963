"""Padding."""

from ..accuracy import COPY
from ..case import Case
from ..catalog import op
from ..draw import Draw
from ..dtype import WIDE_UNSIGNED, bool_
from ..entry import Batch
from ._padding import fill_value, padded, padded_input
from ._window import F


def _constant(draw: Draw) -> Case:
    return padded_input(draw, "constant", draw.choice((1, 2, 1, 2, 3, 4, 0))).options(value=fill_value(draw))


def _pad(draw: Draw) -> Case:
    # Reflection and replication are "not implemented" for bool and the wide unsigned types.
    limited = draw.dtype in (bool_, *WIDE_UNSIGNED)
    mode = draw.choice(("constant", "circular") if limited else ("constant", "reflect", "replicate", "circular"))
    if mode == "constant":
        return _constant(draw).options(mode=draw.maybe(mode, 0.3))
    return padded_input(draw, mode, draw.integer(1, 3)).options(mode=mode)


def _unpadded_dim(case: Case) -> Batch | None:
    front = case.tensors["input"].ndim - len(case.args["pad"]) // 2
    return Batch({"input": 0}, optional=front == 2) if front else None


op(f"{F}.pad", _pad, reference=padded, accuracy=COPY, batch=_unpadded_dim)
op("torch.constant_pad_nd", _constant, reference=padded, accuracy=COPY, batch=_unpadded_dim)
