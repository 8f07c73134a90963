"""The functional forms of dense layers."""

from ..case import Case, args
from ..catalog import op
from ..draw import Draw
from ..entry import leading
from ._dense import BILINEAR, bilinear, linear


def _linear(draw: Draw) -> Case:
    inputs, outputs = draw.size(), () if draw.flag(0.15) else (draw.size(),)
    call = args(input=draw.tensor((*draw.shape(0, 3), inputs)), weight=draw.tensor((*outputs, inputs)))
    return call.options(bias=draw.maybe(draw.tensor(() if draw.flag(0.2) else outputs), 0.7))


def _bilinear(draw: Draw) -> Case:
    first, second, outputs, samples = draw.size(), draw.size(), draw.size(), draw.shape(0, 3)
    return args(
        input1=draw.tensor((*samples, first)),
        input2=draw.tensor((*samples, second)),
        weight=draw.tensor((outputs, first, second)),
    ).options(bias=draw.maybe(draw.tensor((outputs,))))


op("torch.nn.functional.linear", _linear, reference=linear, batch=leading("input", min_rank=2, optional=True))
op(
    "torch.nn.functional.bilinear",
    _bilinear,
    reference=bilinear,
    accuracy=BILINEAR,
    aliases=["torch.bilinear"],
    batch=leading("input1", "input2", min_rank=2, optional=True),
)
