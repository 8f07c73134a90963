"""Draws per CPU-second of `tensors()`, beside hypothesis-torch and `hypothesis.extra.numpy`.

    pip install hypothesis-torch
    python benchmarks/draws.py

Each draws float32 tensors of one shape with its default values. Ours draws layouts too.
"""

import statistics

import hypothesis_torch
import numpy as np
import torch
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from timing import examples_for

from torch_strategies import tensors

SECONDS = 2


def strategies(shape):
    plain = {"device": torch.device("cpu"), "layout": torch.strided, "memory_format": torch.contiguous_format}
    return (
        tensors(shape=shape),
        hypothesis_torch.tensor_strategy(torch.float32, shape, requires_grad=False, **plain),
        arrays(np.float32, shape).map(torch.from_numpy),
    )


def distinct_share(strategy):
    shares = []
    examples_for(strategy, lambda x: shares.append(np.unique(x.numpy(force=True)).size / x.numel()), SECONDS / 4)
    return statistics.mean(shares)


def main():
    torch.set_num_threads(1)
    print("| Elements | `tensors()` | hypothesis-torch | `hypothesis.extra.numpy` | Distinct values in a tensor |")
    print("| --: | --: | --: | --: | --- |")
    for side in (4, 32, 316):
        every = strategies((side, side))
        shares = ", ".join(f"{distinct_share(strategy):.1%}" for strategy in every)
        ours, *peers = (examples_for(strategy, lambda _: None, SECONDS).rate for strategy in every)
        beside = " | ".join(f"{rate:,.0f} ({ours / rate:.1f}x)" for rate in peers)
        print(f"| {side**2:,} | {ours:,.0f} | {beside} | {shares} |", flush=True)
    floor = examples_for(st.binary(min_size=4, max_size=4), lambda _: None, SECONDS)
    print(f"\nHypothesis alone, drawing four bytes: {floor.rate:,.0f} per CPU-second.")


if __name__ == "__main__":
    main()
