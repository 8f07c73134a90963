"""Normalizations."""

import math
from typing import Any

import numpy as np

from ..accuracy import ACCUMULATING, Accuracy
from ..case import Case, args
from ..catalog import leave_out, op
from ..draw import Draw
from ..dtype import FLOATS, Array, float64
from ..entry import Batch, leading
from ..layout import PLAIN, Shape
from ._layers import F, per_channel
from ._normalization import (
    BY_GROUP,
    BY_LAYER,
    EPSILONS,
    LOCAL,
    MOMENTA,
    RUNNING,
    affine,
    before_normalized,
    by_channel,
    channel_norm,
    group_traits,
    grouped_inputs,
    local_inputs,
    local_response_norm,
    moments,
    parameter_dtype,
    running,
    trailing_axes,
    trailing_inputs,
    with_spread,
)
from ._reduction import norm_accuracy, p_norm, rows, unreduced


def _channel_inputs(draw: Draw, mode: str, per_sample: bool, nonempty: bool = False) -> Case:
    training, dtype = not draw.flag(0.4), parameter_dtype(draw)
    shape = draw.shape(2 + per_sample, low=int(nonempty and training))
    shape = with_spread(shape, per_sample) if training else shape
    statistics = dict.fromkeys(RUNNING) if training and draw.flag(0.4) else running(draw, shape[1], dtype)
    return args(input=draw.tensor(shape), **statistics).options(
        **affine(draw, shape[1:2], dtype),
        **{mode: training},
        momentum=draw.option(*MOMENTA),
        eps=draw.option(*EPSILONS),
    )


def _in_native_order(case: Case, names: str, **defaults: Any) -> Case:
    """The same call to a function that takes every argument by position."""
    given = defaults | case.arguments
    return args(**{name: given.get(name) for name in names.split()})


def _native_batch_norm_inputs(draw: Draw) -> Case:
    # Its error message asks for at least one element to train on.
    case = _channel_inputs(draw, "training", per_sample=False, nonempty=True)
    return _in_native_order(
        case, "input weight bias running_mean running_var training momentum eps", momentum=0.1, eps=1e-5
    )


def _native_batch_norm(
    x: Array, weight: Any, bias: Any, mean: Any, var: Any, training: bool, momentum: float, eps: float
) -> Any:
    result, *kept = channel_norm(x, mean, var, weight, bias, training, momentum, eps)
    mean, var = moments(x, (0, *range(2, x.ndim)))
    return result, *((mean.ravel(), 1 / np.sqrt(var.ravel() + eps)) if training else ()), *kept


def _outruns_parameters(case: Case) -> dict[str, Any]:
    x, *others = case.tensors.values()
    return {"short_parameter": any(spec.numel < math.prod(x.shape[1:2]) for spec in others)}


def _instance_norm(x: Array, mean: Any, var: Any, use_input_stats: bool, **options: Any) -> Any:
    return channel_norm(x, mean, var, training=use_input_stats, per_sample=True, **options)


_SAVED = "outside training the saved statistics serve only the device's own backward pass, and differ between devices"


def _independent_samples(case: Case) -> Batch | None:
    """Running statistics follow the result, and belong to no sample."""
    return None if "running_mean" in case.tensors else Batch({"input": 0})


def _independent_channels(case: Case) -> Batch:
    dims = {name: int(name == "input") for name in case.tensors}
    return Batch(dims, (1, 0, 0) if "running_mean" in dims else 1)


op(
    F + "batch_norm",
    lambda draw: _channel_inputs(draw, "training", per_sample=False),
    reference=channel_norm,
    accuracy=by_channel(per_sample=False),
    mutates=RUNNING,
    batch=_independent_channels,
    dtypes=FLOATS,
)
op(
    "torch.native_batch_norm",
    _native_batch_norm_inputs,
    reference=_native_batch_norm,
    traits=_outruns_parameters,
    observe=lambda case: "" if case.args["training"] else "r[0]",
    exempt_when=lambda law, case: _SAVED if law == "fake" and not case.args["training"] else None,
    accuracy=by_channel(per_sample=False),
    mutates=RUNNING,
    dtypes=FLOATS,
)
op(
    F + "instance_norm",
    lambda draw: _channel_inputs(draw, "use_input_stats", per_sample=True),
    reference=_instance_norm,
    accuracy=by_channel(per_sample=True),
    mutates=RUNNING,
    batch=lambda case: _independent_samples(case) or _independent_channels(case),
    dtypes=FLOATS,
)


def _native_layer_norm(x: Array, normalized_shape: Shape, weight: Any, bias: Any, eps: float) -> tuple[Array, ...]:
    mean, var = moments(x, trailing_axes(normalized_shape))
    inverse = 1 / np.sqrt(var + eps)
    result = (x - mean) * inverse * (1 if weight is None else weight) + (0 if bias is None else bias)
    return result, _unless_empty(mean, x), _unless_empty(inverse, x)


def _unless_empty(statistic: Array, x: Array) -> Array:
    """No values have no statistics."""
    return statistic if x.size else np.ma.masked_all_like(statistic)


def _rms_norm(x: Array, normalized_shape: Shape, weight: Any = 1, eps: float = float64.eps) -> Array:
    dims = trailing_axes(normalized_shape)
    return np.asarray(x / np.sqrt((x * x).sum(dims, keepdims=True) / np.prod(normalized_shape) + eps) * weight)


def _rms_accuracy(case: Case) -> Accuracy:
    terms = math.prod(case.arguments["normalized_shape"])
    return ACCUMULATING.but(terms=lambda _: terms)


def _rms_norm_inputs(draw: Draw) -> Case:
    case = trailing_inputs(draw)
    case.kwargs.pop("bias", None)
    return case


op(
    F + "layer_norm",
    lambda draw: trailing_inputs(draw, parameter_dtype(draw)),
    reference=lambda x, normalized_shape, weight=None, bias=None, eps=1e-5: _native_layer_norm(
        x, normalized_shape, weight, bias, eps
    )[0],
    accuracy=BY_LAYER,
    batch=before_normalized,
    aliases=["torch.layer_norm"],
)
op(
    "torch.native_layer_norm",
    lambda draw: _in_native_order(
        trailing_inputs(draw, parameter_dtype(draw)), "input normalized_shape weight bias eps", eps=1e-5
    ),
    reference=_native_layer_norm,
    accuracy=BY_LAYER,
    batch=before_normalized,
)
op(
    F + "rms_norm",
    _rms_norm_inputs,
    reference=_rms_norm,
    accuracy=_rms_accuracy,
    defaults=lambda dtype: {"eps": dtype.accumulator.eps},
    batch=before_normalized,
    aliases=["torch.rms_norm"],
    dtypes=FLOATS,
)


_EMPTY_GROUPS = {"(number of channels|HxW) to be greater than 0": "later releases check that no group is empty"}


def _native_group_norm(x: Array, weight: Any, bias: Any, groups: int, eps: float) -> tuple[Array, ...]:
    grouped = x.reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    standardized, mean, inverse = _native_layer_norm(grouped, grouped.shape[2:], None, None, eps)
    result = standardized.reshape(x.shape) * per_channel(weight, x.ndim, 1) + per_channel(bias, x.ndim, 0)
    return result, mean[..., 0], inverse[..., 0]


def _native_group_norm_inputs(draw: Draw) -> Case:
    case = grouped_inputs(draw, parameter_dtype(draw))
    samples, channels, *space = case.args["input"].shape
    sizes = {"N": samples, "C": channels, "HxW": math.prod(space), "group": case.args["num_groups"]}
    x = case.args["input"]
    # It checks that its input is contiguous, in either memory format.
    order = "channels_last" if x.ndim >= 4 and draw.flag(0.3) else PLAIN.order
    case = case.with_tensors({"input": x.laid_out(PLAIN._replace(order=order, offset=x.layout.offset))})
    return _in_native_order(case, "input weight bias N C HxW group eps", eps=1e-5, **sizes)


op(
    F + "group_norm",
    lambda draw: grouped_inputs(draw, parameter_dtype(draw)),
    reference=lambda x, num_groups, weight=None, bias=None, eps=1e-5: _native_group_norm(
        x, weight, bias, num_groups, eps
    )[0],
    accuracy=BY_GROUP,
    traits=group_traits,
    batch=lambda case: (
        Batch({"input": 0}) if math.prod(case.args["input"].shape[1:]) > case.arguments["num_groups"] else None
    ),
    aliases=["torch.group_norm"],
    refusals=_EMPTY_GROUPS,
)
op(
    "torch.native_group_norm",
    _native_group_norm_inputs,
    reference=lambda x, weight, bias, n, c, size, groups, eps: _native_group_norm(x, weight, bias, groups, eps),
    accuracy=BY_GROUP,
    traits=group_traits,
    refusals={r"Expected (X|dY)\.is_contiguous": "it checks that its input is contiguous, as group_norm makes it"}
    | _EMPTY_GROUPS,
)


def _local_response_inputs(draw: Draw) -> Case:
    """Past three dims it calls avg_pool3d, which has no CPU kernel for the half types, so those cases are few."""
    return local_inputs(draw, max_rank=5 if draw.dtype.bits > 16 or draw.flag(0.05) else 3)


op(
    F + "local_response_norm",
    _local_response_inputs,
    reference=local_response_norm,
    accuracy=LOCAL,
    batch=leading("input"),
    dtypes=FLOATS,
)


def _normalize_inputs(draw: Draw) -> Case:
    p = draw.option(1.0, 3, 2.0, 0.5, math.inf, 1.5)
    # The largest of no values is refused.
    x = draw.tensor(draw.shape(low=int(p == math.inf)))
    dim = draw.dims(x.ndim) if draw.flag(0.25) else draw.dim(x.ndim)
    return args(input=x).options(p=p, dim=draw.maybe(dim, 0.7) if x.ndim > 1 else dim, eps=draw.option(0.5, 1e-3, 2.0))


def _normalize_traits(case: Case) -> dict[str, Any]:
    with np.errstate(all="ignore"):
        norms = p_norm(
            rows(np.abs(case.args["input"].array).astype(float), case.kwargs.get("dim", 1), False),
            case.kwargs.get("p", 2),
        )
    return {"least_norm": float(np.fmin.reduce(norms, None, initial=math.inf))}


def _normalize(x: Array, p: float = 2.0, dim: Any = 1, eps: float = 1e-12) -> Array:
    return np.asarray(x / np.maximum(p_norm(rows(x, dim, keepdim=True), p), eps))


op(
    F + "normalize",
    _normalize_inputs,
    reference=_normalize,
    traits=_normalize_traits,
    accuracy=lambda case: norm_accuracy(case.kwargs.get("p", 2)).but(stepwise=True),
    batch=lambda case: unreduced(case, keeps_rank=True, default=1),
)
leave_out(
    "undocumented, and reached through the function of the same name in torch.nn.functional",
    "torch.batch_norm",
    "torch.instance_norm",
)
leave_out(
    "an undocumented step of SyncBatchNorm, with no CPU kernel",
    *(f"torch.batch_norm_{step}" for step in ("stats", "elemt", "gather_stats", "gather_stats_with_counts")),
    *(f"torch.batch_norm_backward_{step}" for step in ("elemt", "reduce")),
)
