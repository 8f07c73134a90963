"""Checks per CPU-second, beside the same property written with hypothesis-torch, `assert_close` and `gradcheck`.

    pip install hypothesis-torch
    python benchmarks/speed.py [--seconds 3] [FAMILY ...]

A check is one property judged, informatively, on one distinct input. Both sides get the same shapes, in float32 for
`reference` and float64 for `gradient`. Ours is the suite's own search, and its time includes the worker's. The peer is
given the benefit of the doubt: `gradcheck` runs in its fast mode, and an example counts even if it raises an alarm.
"""

import argparse
import contextlib
import math
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import hypothesis_torch
import numpy as np
import torch
from hypothesis import strategies as st
from timing import examples_for

from torch_properties.findings.bench import Bench
from torch_properties.laws import laws
from torch_properties.laws._law import Target
from torch_properties.laws._program import Program
from torch_properties.runner.search import Search
from torch_properties.worker.client import InProcess, Worker
from torch_strategies.capability import capabilities
from torch_strategies.case import Case
from torch_strategies.catalog import catalog
from torch_strategies.dtype import float32, float64

SIDES = (4, 32, 316)


class Family(NamedTuple):
    """`shapes` gives the tensors by name for a side of n, which makes the largest about n by n."""

    op: str
    shapes: Callable
    function: Callable
    reference: Callable


def convolved(x, weight):
    return np.einsum("bchwij,ocij->bohw", np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3)), weight)


def linear(x, weight, bias):
    return torch.func.functional_call(torch.nn.Linear(*weight.shape[::-1]), {"weight": weight, "bias": bias}, (x,))


FAMILIES = {
    "elementwise": Family("torch.exp", lambda n: {"input": (n, n)}, torch.exp, np.exp),
    "reduction": Family("torch.sum", lambda n: {"input": (n, n)}, torch.sum, np.sum),
    "matmul": Family("torch.mm", lambda n: {"input": (n, n), "mat2": (n, n)}, torch.mm, np.matmul),
    "convolution": Family(
        "torch.nn.functional.conv2d",
        lambda n: {"input": (1, 1, n, n), "weight": (2, 1, 3, 3)},
        torch.nn.functional.conv2d,
        convolved,
    ),
    "module": Family(
        "torch.nn.Linear",
        lambda n: {"input": (n, n), "weight": (n, n), "bias": (n,)},
        linear,
        lambda x, w, b: x @ w.T + b,
    ),
}


def target(family, side, law):
    op, shapes = catalog()[family.op], family.shapes(side)

    def generate(draw):
        tensors = {name: draw.tensor(shape) for name, shape in shapes.items()}
        if op.kind != "module":
            return Case(args=tensors)
        init = {"in_features": side, "out_features": side}
        return Case(args={"input": tensors.pop("input")}, init=init, state=tensors, training=True)

    dtype = float32 if law == "reference" else float64
    return Target(replace(op, generate=generate), laws()[law], capabilities(op), only=[dtype])


def ours(worker, chosen, seconds):
    def cpu():
        return time.process_time() + worker.call(time.process_time)

    Search(Bench(worker, chosen)).explore(1, 0)
    search, started = Search(Bench(worker, chosen)), cpu()
    search.explore(0, seconds=seconds, clock=time.process_time)
    return search.tally.informative / (cpu() - started)


def share_inside_torch(chosen):
    """The part of our time that goes to running the property's torch calls."""
    execute, inside = Program.execute, 0.0

    def timed(program, step):
        nonlocal inside
        started = time.thread_time()
        execute(program, step)
        inside += (time.thread_time() - started) * (step.spec is None)

    Program.execute, started = timed, time.thread_time()
    Search(Bench(InProcess(), chosen)).explore(0, seconds=0.3, clock=time.thread_time)
    Program.execute = execute
    return inside / (time.thread_time() - started)


def peer(family, side, law, seconds):
    gradient, seen = law == "gradient", set()
    options = {"device": torch.device("cpu"), "layout": torch.strided, "memory_format": torch.contiguous_format}
    if gradient:
        options |= {"dtype": torch.float64, "elements": st.floats(-3, 3), "requires_grad": True}
    else:
        options |= {"dtype": torch.float32, "requires_grad": False}
    inputs = st.tuples(*(hypothesis_torch.tensor_strategy(shape=s, **options) for s in family.shapes(side).values()))

    def test(tensors):
        arrays, informative = [tensor.detach().numpy() for tensor in tensors], True
        with contextlib.suppress(AssertionError, RuntimeError):
            if gradient:
                torch.autograd.gradcheck(family.function, tensors, fast_mode=True)
            else:
                expected = torch.tensor(family.reference(*(array.astype(np.float64) for array in arrays))).float()
                informative = not expected.isnan().all()
                torch.testing.assert_close(family.function(*tensors), expected, equal_nan=True)
        if informative:
            seen.add(hash(tuple(array.tobytes() for array in arrays)))

    examples_for(inputs, test, 0)
    examples_for(inputs, test, 0.1)
    seen.clear()
    spent = examples_for(inputs, test, seconds).seconds
    return len(seen) / spent


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--seconds", type=float, default=3.0, help="CPU time for each side of each row")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print("| Family | Property | Elements | Ours | hypothesis-torch | Ratio | Ours inside torch |")
    print("| --- | --- | --: | --: | --: | --: | --: |")
    ratios = []
    with contextlib.closing(Worker()) as worker:
        for name in options.families or FAMILIES:
            for law, side in ((law, side) for law in ("reference", "gradient") for side in SIDES):
                chosen = target(FAMILIES[name], side, law)
                mine, theirs = ours(worker, chosen, options.seconds), peer(FAMILIES[name], side, law, options.seconds)
                ratios.append(mine / theirs if theirs else math.inf)
                figures = f"{mine:,.0f} | {theirs:,.0f} | {ratios[-1]:.1f}x | {share_inside_torch(chosen):.0%}"
                print(f"| {name} | {law} | {side**2:,} | {figures} |", flush=True)
    floor = examples_for(st.binary(min_size=4, max_size=4), lambda _: None, options.seconds)
    print(f"\nGeometric mean {statistics.geometric_mean(ratios):.1f}x, lowest {min(ratios):.1f}x.")
    print(f"Hypothesis alone, with an empty test: {floor.rate:,.0f} examples per CPU-second.")


if __name__ == "__main__":
    main()
