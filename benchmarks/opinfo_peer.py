"""What the inputs of PyTorch's own tests reveal of the planted faults: `python benchmarks/opinfo_peer.py [NAME...]`.

It needs `pip install expecttest`, and a process of its own, because importing `torch.testing._internal` changes
Hypothesis's settings. `planted.py` runs it so.

The inputs are the `reference_inputs` of every OpInfo of the op (ModuleInfo's inputs for a module, in both modes), in
all its CPU dtypes, and its error inputs. The method leans toward them:

- The judge is unpatched torch, so no reference is needed and no skip or tolerance override applies.
- All the time goes to the one kind of check that the fault is meant for, in the forms listed in `opinfo_checks.py`.
- The judge's run and the comparison are not charged, nor are the imports.
- Inputs that run out before the time does are drawn again with new random values.

A fault is revealed "at all" if any bit, shape, dtype or error differs, and "beyond tolerance" if `assert_close` with
its defaults would fail.
"""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import faults
import torch
from opinfo_checks import CHECKS, Sample
from torch.testing._internal import common_methods_invocations as tables
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_leaves

from torch_properties.worker.inside import warm_up
from torch_strategies.catalog import catalog

EXACT = {"rtol": 0.0, "atol": 0.0}
FOREACH = [*tables.foreach_unary_op_db, *tables.foreach_binary_op_db, *tables.foreach_pointwise_op_db]
OP_INFOS = [*tables.op_db, *FOREACH, *tables.foreach_reduce_op_db, *tables.foreach_other_op_db]


def op_samples(info: Any, dtype: torch.dtype) -> Iterator[Sample]:
    if isinstance(info, tables.ForeachFuncInfo):
        # These have no reference inputs, and make their own strided ones.
        inputs: Any = itertools.chain.from_iterable(
            info.sample_inputs("cpu", dtype, noncontiguous=gapped, set_seed=False) for gapped in (False, True)
        )
    else:
        inputs = info.reference_inputs("cpu", dtype, set_seed=False)
    for one in inputs:
        options = {key: value for key, value in one.kwargs.items() if key not in ("zero_size", "disable_fastpath")}
        yield Sample(info, (one.input, *one.args), options)


def error_samples(info: Any) -> Iterator[Sample]:
    for error in info.error_inputs("cpu") if info.error_inputs_func else ():
        yield Sample(info, (error.sample_input.input, *error.sample_input.args), error.sample_input.kwargs)


def module_samples(info: Any, dtype: torch.dtype) -> Iterator[Sample]:
    for training in (True, False):
        for one in info.module_inputs_func(info, device="cpu", dtype=dtype, requires_grad=False, training=training):
            if call := one.forward_input:
                yield Sample(info, call.args, call.kwargs, one.constructor_input, dtype, training)


def samples(op: str) -> Iterator[Sample]:
    """One pass over the op's inputs. The dtypes take turns, so that none waits for another's large inputs."""
    name, streams = op.removeprefix("torch.").removeprefix("Tensor."), []
    for info in OP_INFOS:
        if name in (info.name, *(alias.name for alias in info.aliases)):
            streams += [op_samples(info, dtype) for dtype in sorted(info.supported_dtypes("cpu"), key=str)]
            streams.append(error_samples(info))
    for info in module_db:
        if info.name == name:
            streams += [module_samples(info, dtype) for dtype in sorted(info.dtypes, key=str)]
    if not streams:
        raise LookupError(f"{op} has no OpInfo or ModuleInfo, so a fault in it compares nothing")
    return (sample for turn in itertools.zip_longest(*streams) for sample in turn if sample)


def outcome(form: Callable[[Sample], Any], sample: Sample, stand_ins: dict[Any, Any]) -> list[Any]:
    torch.default_generator.manual_seed(0)
    try:
        return tree_leaves(form(sample.fresh(stand_ins)))
    except Exception as error:
        return [type(error).__name__, "INTERNAL ASSERT" in str(error)]


def differ(got: list[Any], expected: list[Any], **tolerance: float) -> bool:
    if len(got) != len(expected):
        return True
    for one, other in zip(got, expected, strict=True):
        if torch.is_tensor(one) and torch.is_tensor(other):
            one, other = (t.detach() if t.layout == torch.strided else t.detach().to_dense() for t in (one, other))
            try:
                torch.testing.assert_close(one, other, equal_nan=True, **tolerance)
            except AssertionError:
                return True
        elif torch.is_tensor(one) or torch.is_tensor(other) or repr(one) != repr(other):
            return True
    return False


def reveal(name: str, seed: int, seconds: float) -> dict[str, Any]:
    """The CPU time after which the fault showed at all and beyond tolerance, and how much was tried."""
    fault, free = faults.named(name), time.process_time()
    record: dict[str, Any] = {"name": name, "at_all": None, "beyond": None, "inputs": 0, "passes": 0, "ran": 0}
    while True:
        torch.manual_seed(seed + record["passes"])
        for sample in samples(fault.op):
            record["inputs"] += 1
            with torch.random.fork_rng():
                for form in CHECKS[fault.property](sample):
                    with contextlib.ExitStack() as stack:
                        got = outcome(form, sample, fault.plant(stack))
                    now = time.process_time()
                    if (spent := now - free) > seconds:
                        return record
                    expected = outcome(form, sample, {})
                    record["ran"] += not (expected and isinstance(expected[0], str))
                    # A result that does not repeat, such as unwritten memory, shows nothing.
                    if differ(got, expected, **EXACT) and not differ(outcome(form, sample, {}), expected, **EXACT):
                        record["at_all"] = record["at_all"] or spent
                        if differ(got, expected):
                            return record | {"beyond": spent}
                    free += time.process_time() - now
            if time.process_time() - free > seconds:
                return record
        record["passes"] += 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only the faults whose name contains one of these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=4.0, help="CPU time for each fault")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each fault")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    warm_up()
    catalog()
    if not options.json:
        print(
            "| Fault | At all | Beyond tolerance | Inputs | Whole passes | Calls that returned |\n" + "| --- " * 6 + "|"
        )
    for name in faults.matching(options.names):
        # A process each, so that no fault inherits another's state.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            record = pool.submit(reveal, name, options.seed, options.seconds).result()
        times = ["missed" if record[key] is None else f"{record[key]:.2f} s" for key in ("at_all", "beyond")]
        row = " | ".join(map(str, [name, *times, record["inputs"], record["passes"], record["ran"]]))
        print(json.dumps(record) if options.json else f"| {row} |", flush=True)


if __name__ == "__main__":
    main()
