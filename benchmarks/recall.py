"""How many of 32 real PyTorch bugs the search finds: `python benchmarks/recall.py [NAME...] [--seed N]`.

The bugs reproduce on torch 2.13.0 with AVX512. Each op gets 10 CPU-seconds of the nightly profile, shared among all
its properties. No witness and no saved case is searched. A bug is found when a drawn case fails and bears its mark:
the conditions of the known entry that recognises it, and any others given here. Other known bugs stay active, and a
case that is known to crash is run. The entry's witness serves only to tell a miss from a bug that this build lacks.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from searching import print_header, print_row, start, take_turns, tests_of

from torch_properties.findings.bench import Bench
from torch_properties.findings.conditions import parse_condition
from torch_properties.findings.known import Active, Bug, load
from torch_properties.laws._law import Target
from torch_properties.runner.witnesses import Witnesses, witness_target
from torch_properties.worker.client import Worker
from torch_strategies.case import Case


class Sought(NamedTuple):
    """`property` is the one that should show the bug. Any other that its entry names may find it too."""

    name: str
    op: str
    property: str
    entry: str
    when: Sequence[str] = ()


F, LINALG, ENCODER = "torch.nn.functional.", "torch.linalg.", "torch.nn.TransformerEncoderLayer"
# An out= that is left unwritten holds NaN, and would bear the mark of a wrong value.
NOT_OUT = ["property != out"]
BUGS = [
    Sought("avg_pool3d strided out", F + "avg_pool3d", "out", "avg-pool3d-strided-out"),
    Sought("gelu strided out", F + "gelu", "out", "gelu-strided-out"),
    Sought("gelu at +inf", F + "gelu", "batch", "gelu-positive-infinity", NOT_OUT),
    Sought("gelu of a large value", F + "gelu", "batch", "gelu-large-finite", NOT_OUT),
    Sought("triu_ on an expanded self", "torch.triu", "inplace", "triangle-in-place-expanded-self"),
    Sought("triu under vmap, 1-d samples", "torch.triu", "vmap", "vmap-triangle-1d-samples"),
    Sought(
        "cholesky_solve jvp, broadcast",
        "torch.cholesky_solve",
        "forward_ad",
        "cholesky-solve-jvp-takes-matrix-for-vectors",
    ),
    Sought("det jvp of jvp", LINALG + "det", "second_order", "det-jvp-of-jvp"),
    Sought("det Hessian at the identity", LINALG + "det", "second_order", "det-hessian-repeated-singular-values"),
    Sought("slogdet jvp of jvp", LINALG + "slogdet", "second_order", "slogdet-jvp-of-jvp"),
    Sought(
        "householder_product jvp of jvp",
        LINALG + "householder_product",
        "second_order",
        "householder-product-jvp-of-jvp",
    ),
    Sought("layer_norm jvp of jvp", F + "layer_norm", "second_order", "norm-nested-jvp"),
    Sought("layer_norm third derivative", F + "layer_norm", "second_order", "norm-third-derivative"),
    Sought("pow jvp, real base and complex exponent", "torch.pow", "forward_ad", "pow-jvp-real-base-complex-exponent"),
    Sought("fmod quotient overflows", "torch.fmod", "batch", "fmod-quotient-overflow"),
    Sought("remainder quotient overflows", "torch.remainder", "batch", "fmod-quotient-overflow"),
    Sought("hardtanh gradient at NaN", F + "hardtanh", "batch", "hardtanh-gradient-at-nan"),
    Sought("hardswish gradient at NaN", F + "hardswish", "batch", "hardtanh-gradient-at-nan"),
    Sought("logit gradient at NaN", "torch.logit", "batch", "logit-gradient-at-nan"),
    Sought("number / tensor overflows", "torch.Tensor.__rdiv__", "reference", "rdiv-reciprocal-overflows"),
    Sought("zeta at q = inf", "torch.special.zeta", "reference", "zeta-infinite-q"),
    Sought("i0 overflows early", "torch.special.i0", "reference", "bessel-i-early-overflow"),
    Sought("embedding_bag without offsets", F + "embedding_bag", "reference", "embedding-bag-empty-offsets"),
    Sought(
        "embedding_bag with only a last offset", F + "embedding_bag", "reference", "embedding-bag-single-last-offset"
    ),
    Sought(
        "max_pool2d window in the padding",
        F + "max_pool2d",
        "reference",
        "max-pool-window-in-padding",
        ["check !~ gradient"],
    ),
    Sought("max_pool2d backward out of bounds", F + "max_pool2d", "gradient", "max-pool-backward-out-of-bounds"),
    Sought("encoder fast path, float mask", ENCODER, "modes", "transformer-fast-path-float-mask"),
    Sought("encoder fast path, masked row", ENCODER, "modes", "transformer-fast-path-blind-query"),
    Sought(
        "Embedding per sample, padding_idx",
        "torch.nn.Embedding",
        "per_sample",
        "embedding-per-sample-padding-idx",
        ["scale_grad_by_freq != true"],
    ),
    Sought(
        "Embedding per sample, frequency",
        "torch.nn.Embedding",
        "per_sample",
        "embedding-per-sample-frequency",
        ["padding_idx == none"],
    ),
    Sought("clamp under vmap, 0-d bound", "torch.clamp", "vmap", "vmap-zero-dim-promotion"),
    Sought("flip under vmap, 0-d samples", "torch.flip", "vmap", "vmap-flip-0d"),
]


@dataclass(frozen=True)
class Marked(Active):
    """Known bugs, headed by the marks of those that are sought."""

    sought: Sequence[str] = ()

    def would_kill(self, case: Case) -> str | None:
        # Drawing a case that is said to crash is not finding the crash.
        name = super().would_kill(case)
        return None if name in self.sought else name


class Recall:
    def __init__(self, worker: Worker, witnesses: Witnesses, entries: dict[str, Bug]) -> None:
        self.worker, self.witnesses, self.entries = worker, witnesses, entries

    def reproduces(self, bug: Sought) -> bool:
        entry = self.entries[bug.entry]
        return Bench(self.worker, witness_target(entry, "cpu")).run(entry.witness) is not None

    def bench(self, target: Target, bugs: Sequence[Sought]) -> Bench:
        marks = [
            (bug.name, entry.kind, [*entry.when, *map(parse_condition, bug.when)])
            for bug in bugs
            if (entry := self.entries[bug.entry]).concerns(target)
        ]
        known = self.witnesses.active(target)
        words = {"op": target.op.name, "property": target.law.name, "device": "cpu"}
        entries = [*marks, *(known.entries if known else ())]
        return Bench(self.worker, target, Marked(entries, words, target.op, [mark[0] for mark in marks]))

    def find(self, bugs: Sequence[Sought], seed: int, seconds: float) -> Iterator[tuple[Sought, str, float]]:
        """Those of one op's bugs that are found, each with the property and the CPU time."""
        left = list(bugs)
        benches = [self.bench(target, left) for target in tests_of(bugs[0].op, "nightly")]
        self.worker.restart()
        for search, spent in take_turns(benches, seed, seconds):
            for bug in [bug for bug in left if bug.name in search.tally.known]:
                yield bug, search.bench.target.law.name, spent
                left.remove(bug)
                for bench in benches:
                    bench.known = self.bench(bench.target, left).known
            if not left:
                return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only the bugs whose name contains one of these")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=10.0, help="CPU time for each op")
    options = parser.parse_args()
    chosen = [bug for bug in BUGS if any(part in bug.name for part in options.names or [""])]
    if not chosen:
        parser.error("no bug has such a name")
    entries = {entry.id: entry for entry in load()}
    worker, witnesses, build = start([*entries.values()])
    recall, found, present = Recall(worker, witnesses, entries), 0, 0
    print_header("Bug", "Expected from", "Found by", "CPU seconds")
    for op in dict.fromkeys(bug.op for bug in chosen):
        bugs = [bug for bug in chosen if bug.op == op]
        cells = {
            bug.name: (law, f"{spent:.2f}") for bug, law, spent in recall.find(bugs, options.seed, options.seconds)
        }
        there = [bug for bug in bugs if bug.name in cells or recall.reproduces(bug)]
        found, present = found + len(cells), present + len(there)
        for bug in bugs:
            otherwise = "**missed**" if bug in there else "does not reproduce here"
            print_row(bug.name, bug.property, *cells.get(bug.name, (otherwise, "")))
    worker.close()
    print(f"\nFound {found} of the {present} that reproduce, out of {len(chosen)} ({build}, seed {options.seed}).")


if __name__ == "__main__":
    main()
