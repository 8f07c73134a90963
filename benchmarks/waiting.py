"""Start-up beside `import torch`, and scaling with cores and with tensor size. Needs a quiet machine.

python benchmarks/waiting.py
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from torch_properties.findings.bench import Bench
from torch_properties.laws import laws
from torch_properties.laws._law import Target
from torch_properties.runner.search import Search
from torch_properties.worker.client import Worker
from torch_strategies.capability import capabilities
from torch_strategies.catalog import catalog
from torch_strategies.dtype import float32
from torch_strategies.signature import Signature
from torch_strategies.style import LARGE

COMMAND = [sys.executable, "-m", "torch_properties"]
CHECK = "import torch; from torch_properties import check; check(torch.tanh, '(*b)', reference=torch.tanh{})"
NIGHTLY = ["run", "--op", "torch.s*", "--hypothesis-profile", "nightly", "--hypothesis-seed", "0", "--budget", "60s"]


def seconds(command, folder):
    """The better of two runs, so that cold files do not count."""

    def once():
        started = time.monotonic()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode in (0, 1) and not done.stderr, done.stderr
        return time.monotonic() - started

    return min(once(), once())


def start_up(folder):
    commands = {
        "`import torch`": [sys.executable, "-c", "import torch"],
        "`run --op add`, one property and dtype": [
            *COMMAND,
            *["run", "--op", "add", "--property", "purity", "--dtype", "int8"],
        ],
        "`run --op add`, whole": [*COMMAND, "run", "--op", "add"],
        "`run --collect-only`, everything": [*COMMAND, "run", "--collect-only", "-q"],
        "`list`": [*COMMAND, "list"],
        "`replay` of one finding": [*COMMAND, "replay", "saved"],
        "a first `check`, one property": [sys.executable, "-c", CHECK.format(", properties='purity'")],
        "a first `check`, whole": [sys.executable, "-c", CHECK.format("")],
    }
    finding = "run --op i0 --property reference --dtype float32 --no-known --findings saved"
    subprocess.run([*COMMAND, *finding.split()], cwd=folder, capture_output=True)
    print("| From start to exit | Seconds |\n| --- | --: |")
    for name, command in commands.items():
        print(f"| {name} | {seconds(command, folder):.1f} |", flush=True)


def cores(folder):
    def examples(processes):
        findings = Path(folder, f"on{processes}")
        options = ["-n", str(processes), "--findings", findings]
        subprocess.run([*COMMAND, *NIGHTLY, *options], cwd=folder, capture_output=True)
        (record,) = findings.glob("runs/*.jsonl")
        return sum(json.loads(line)["tally"]["cases"] for line in record.read_text().splitlines()[1:])

    one, two = examples(0), examples(2)
    print(f"\nIn the same time, one core ran {one:,} examples and two ran {two:,}: {two / one:.2f} times as many.")


def sizes():
    print("\n| Elements | Nanoseconds for each | Bytes for each |\n| --: | --: | --: |")
    op = catalog()["torch.exp"]
    with closing(Worker()) as worker:

        def cost(size):
            worker.restart()
            before = worker.call(resource.getrusage, resource.RUSAGE_SELF)
            sized = replace(op, generate=Signature(f"({size})"))
            search = Search(Bench(worker, Target(sized, laws()["reference"], capabilities(op), only=[float32])))
            spent = search.explore(0, 25, clock=time.process_time)
            after = worker.call(resource.getrusage, resource.RUSAGE_SELF)
            return spent / search.tally.cases, (after.ru_maxrss - before.ru_maxrss) * 1024

        _, fixed = cost(1)
        for size in (LARGE.volume, 3 * LARGE.volume, 10 * LARGE.volume):
            each, memory = cost(size)
            print(f"| {size:,} | {1e9 * each / size:.0f} | {(memory - fixed) / size:.0f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        start_up(scratch)
        cores(scratch)
    sizes()
