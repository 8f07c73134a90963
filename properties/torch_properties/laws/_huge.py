"""A batch past 2^31 elements, made by repeating a small one. Every repeat must get the small batch's result."""

import os

from torch_strategies.entry import Batch

from ._agree import agree
from ._failure import Skipped
from ._paths import Backward, expected_gradients
from ._trial import Trial

HUGE = 2**31
# Inputs, results, their gradients, and as much again for the kernel's own buffers.
COPIES = 3


def _free_bytes(trial: Trial) -> int:
    if trial.device != "cpu":
        return int(trial.value("torch").get_device_module(trial.device).mem_get_info()[0])
    return os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def agree_when_repeated(trial: Trial, small: str, batch: Batch) -> None:
    specs, parts = {name: trial.case.tensors[name] for name in batch.dims}, trial.leaves(small)
    repeats = (trial.target.huge or HUGE) // max(spec.numel for spec in specs.values()) + 2
    each = sum(spec.numel * spec.dtype.bits for spec in specs.values()) + sum(
        p.value.numel() * p.dtype.bits for p in parts
    )
    if (needed := COPIES * repeats * each // 8) > (free := _free_bytes(trial)):
        raise Skipped(f"--huge needs about {needed >> 30} GiB for {trial.op.name}, and {free >> 30} GiB are free")
    tiled = {
        name: f"{name}.repeat({[repeats if d == dim % specs[name].ndim else 1 for d in range(specs[name].ndim)]})"
        for name, dim in batch.dims.items()
    }
    trial.run("huge", trial.call(tiled), "the huge call")
    dims = batch.out if isinstance(batch.out, tuple) else (batch.out,) * len(parts)
    tiles = [
        f"huge{leaf.path}.unflatten({dim}, ({repeats}, -1)).movedim({dim % len(leaf.shape)}, 0)"
        for leaf, dim in zip(parts, dims, strict=True)
    ]
    for leaf, tile in zip(parts, tiles, strict=True):
        for extreme in ("amin", "amax"):
            agree(
                trial,
                trial.run(extreme, f"{tile}.detach().{extreme}(0)", "the huge call"),
                small + leaf.path,
                "the huge batch",
            )
    backward = Backward.of(trial, small)
    if expected_gradients(backward, small):
        # Only the last repeat, which lies past 2^31, is given a gradient, so that the weight's sum stays small and exact.
        last = trial.run("last", f"[{', '.join(f'{tile}[-1]' for tile in tiles)}]", "the huge call")
        agree(
            trial,
            trial.run("grads", backward.source(last), "backward of the huge call"),
            "expected_grads",
            "gradient of the huge batch",
            gradient=True,
        )
