"""Normalization modules."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..case import OMIT, Case, args
from ..draw import Draw
from ..dtype import FLOATS, Array, float64
from ..entry import Batch, Generator, leading
from ..ops._normalization import (
    EPSILONS,
    MOMENTA,
    RUNNING,
    by_channel,
    channel_norm,
    grouped_inputs,
    local_inputs,
    running,
    trailing_inputs,
    updatable,
    with_spread,
)
from ._functional import wrapping
from ._module import built, module


def _as_in_module(inputs: Generator) -> Generator:
    """A module has no bias without a weight, and takes an int for a normalized_shape of one dim."""

    def generate(draw: Draw) -> Case:
        case = inputs(draw)
        if "weight" not in case.kwargs:
            case.kwargs.pop("bias", None)
        shape = case.args.get("normalized_shape", ())
        return case.with_argument("normalized_shape", shape[0]) if len(shape) == 1 and draw.flag() else case

    return generate


def _unless_default(draw: Draw, value: bool, default: bool = True) -> Any:
    return draw.maybe(value) if value == default else value


def _has(parameter: str) -> Callable[[Draw, Case], Any]:
    return lambda draw, call: _unless_default(draw, parameter in call.kwargs)


def _rms_inputs(draw: Draw) -> Case:
    """The default eps depends on the dtype, so only in float64 can one module be compared across dtypes."""
    case = _as_in_module(trailing_inputs)(draw)
    return case if draw.dtype is float64 or "eps" in case.kwargs else case.options(eps=1e-6)


_TRAILING: dict[str, Any] = {
    "converts": {"normalized_shape": lambda shape: (shape,) if isinstance(shape, int) else shape},
}
wrapping(
    "LayerNorm",
    "layer_norm",
    inputs=_as_in_module(trailing_inputs),
    own={"elementwise_affine": _has("weight"), "bias": _has("bias")},
    **_TRAILING,
)
wrapping(
    "RMSNorm",
    "rms_norm",
    inputs=_rms_inputs,
    without=["bias"],
    own={"elementwise_affine": _has("weight")},
    **_TRAILING,
)
wrapping(
    "GroupNorm",
    "group_norm",
    inputs=_as_in_module(grouped_inputs),
    own={
        "num_channels": lambda draw, call: call.args["input"].shape[1],
        "affine": _has("weight"),
        "bias": _has("bias"),
    },
)
wrapping("LocalResponseNorm", "local_response_norm")


def _cross_map_inputs(draw: Draw) -> Case:
    """It has no documentation, but takes the arguments of LocalResponseNorm. Only an odd window has one reading."""
    return local_inputs(draw, 4, 4).with_argument("size", draw.choice([5, 3, 9, 7, 1]))


wrapping(
    "CrossMapLRN2d",
    "local_response_norm",
    inputs=_cross_map_inputs,
    functional=None,
    traits=lambda case: {"window_slides": case.args["input"].shape[1] > (case.init["size"] + 1) // 2},
    cost=3,
)


def _channel_norm_case(name: str, ranks: tuple[int, int], draw: Draw) -> Case:
    per_sample, lazy = "Instance" in name, name.startswith("Lazy")
    # Instance norms have no parameters or running statistics by default, unless they are lazy.
    default = lazy or not per_sample
    affine, bias, tracks, training = not draw.flag(0.3), not draw.flag(0.2), not draw.flag(0.35), not draw.flag(0.4)
    shape = draw.shape(*ranks)
    if name == "SyncBatchNorm":
        # Its error message asks for at least one channel.
        shape = (shape[0], max(shape[1], 1), *shape[2:])
    shape = with_spread(shape, per_sample) if training or not tracks else shape
    channels = shape[1]
    state: dict[str, Any] = {name: draw.tensor((channels,)) for name in ("weight", "bias")[: affine * (1 + bias)]}
    if tracks:
        state |= running(draw, channels) | {"num_batches_tracked": updatable(draw, draw.indices((), 0, 5))}
    init = {
        "num_features": OMIT if lazy else channels,
        "eps": draw.option(*EPSILONS),
        "momentum": draw.option(*MOMENTA, None),
        "affine": _unless_default(draw, affine, default),
        "track_running_stats": _unless_default(draw, tracks, default),
        "bias": _unless_default(draw, bias),
    }
    x = draw.tensor(shape[1:] if per_sample and draw.flag(0.15) else shape)
    return replace(built(draw, args(input=x), init, state), training=training)


def _channel_norm(rank: int, per_sample: bool, module: Any, x: Array) -> tuple[Array, ...]:
    state, momentum = dict(module.state), module.init.get("momentum", 0.1)
    counted = [state.pop("num_batches_tracked") + (module.training and not per_sample)] if RUNNING[0] in state else []
    if momentum is None:
        # Batch norms document a cumulative average. Instance norms count no batches, and keep their statistics.
        momentum = 1 / counted[0] if counted and not per_sample else 0
    unbatched = per_sample and x.ndim < rank
    result, *kept = channel_norm(
        x[None] if unbatched else x,
        **state,
        training=module.training or not counted,
        momentum=momentum,
        eps=module.init.get("eps", 1e-5),
        per_sample=per_sample,
    )
    return result[0] if unbatched else result, *kept, *counted


def _functional(rank: int, per_sample: bool, case: Case) -> str:
    if per_sample and case.args["input"].ndim < rank:
        return ""
    statistics = [f"{name}.clone()" if name in case.state else "None" for name in RUNNING]
    parameters = [name if name in case.state else "None" for name in ("weight", "bias")]
    from_input = case.training or RUNNING[0] not in case.state
    given = f"input, {', '.join(statistics + parameters)}, {from_input}, eps={case.init.get('eps', 1e-5)}"
    return f"torch.nn.functional.{'instance' if per_sample else 'batch'}_norm({given})"


def _untracked_samples(rank: int, case: Case) -> Batch | None:
    return None if RUNNING[0] in case.state else leading("input", min_rank=rank, optional=True)(case)


# A lazy module finds its size from the input, and becomes an ordinary one at its first call.
_LAZY_CALL = (
    "(hasattr(module, 'initialize_parameters') and module.initialize_parameters({input}), {module}({input}))[1]"
)


def _needs_dry_run(law: str, case: Case) -> str | None:
    transformed = law == "second_order" and "forward" in case.setup.get("mode", "")
    return "a lazy module cannot make its parameters under a torch.func transform" if transformed else None


def _channel_module(name: str, ranks: tuple[int, int]) -> None:
    per_sample, lazy = "Instance" in name, name.startswith("Lazy")
    module(
        f"torch.nn.{name}",
        partial(_channel_norm_case, name, ranks),
        reference=partial(_channel_norm, ranks[1], per_sample),
        functional=partial(_functional, ranks[1], per_sample),
        accuracy=by_channel(per_sample, ranks[1]),
        mutates=(*RUNNING, "num_batches_tracked"),
        batch=partial(_untracked_samples, ranks[1]) if per_sample else None,
        traits=lambda case: {"unbatched": per_sample and case.args["input"].ndim < ranks[1]},
        template=_LAZY_CALL if lazy else "",
        undrawn={"process_group": "a case runs in one process"} if name == "SyncBatchNorm" else {},
        exempt_when=_needs_dry_run if lazy else None,
        dtypes=FLOATS,
        cost=3 if lazy else 2,
    )


for _lazy in ("", "Lazy"):
    for _dims in (1, 2, 3):
        _channel_module(f"{_lazy}BatchNorm{_dims}d", (2 if _dims == 1 else _dims + 2, _dims + 2))
        _channel_module(f"{_lazy}InstanceNorm{_dims}d", (_dims + 2, _dims + 2))
# Without a process group it normalizes its own batch.
_channel_module("SyncBatchNorm", (2, 5))
