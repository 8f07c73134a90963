"""The worker: shrinking through crashes, hangs, and running out of memory."""

import os
import resource
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

import shrinkable
from planting import search, target
from torch_properties.findings.bench import Bench
from torch_properties.runner.search import Search
from torch_properties.worker.client import Worker


@pytest.fixture(scope="module")
def worker():
    with closing(Worker()) as started:
        yield started


def planted(monkeypatch, tmp_path, source):
    (tmp_path / "fault.py").write_text(f"import torch\nright = torch.sin\n{source}\n")
    monkeypatch.syspath_prepend(tmp_path)
    return closing(Worker(["fault"], memory=1 << 30))


def test_nine_in_ten_faults_shrink_to_their_smallest_case(worker):
    worker.preload = ["shrinkable_planted"]
    worker.restart()
    larger = {}
    for name, (law, _, _, smallest) in shrinkable.FAULTS.items():
        (finding,) = search(f"torch.{name}", law, worker=worker, cases=3000, dtypes=["float32"]).findings
        assert not finding.script.startswith("# This script did not fail")
        if (size := sum(spec.numel for spec in finding.case.tensors.values())) > smallest:
            larger[name] = size
    assert len(larger) <= len(shrinkable.FAULTS) // 10, larger


def test_a_hang_is_a_shrunk_failure(monkeypatch, tmp_path):
    for module in ("finding", "script"):
        monkeypatch.setattr(f"torch_properties.findings.{module}.HANG_SECONDS", 1)
    source = "def sin(x):\n    while x.numel() > 1:\n        pass\n    return right(x)\ntorch.sin = sin"
    chosen = target("torch.sin", "reference", ["float32"])
    with planted(monkeypatch, tmp_path, source) as faulty:
        found = Search(Bench(faulty, replace(chosen, law=replace(chosen.law, seconds=2))))
        found.explore(0, 10)
    (finding,) = found.findings
    assert finding.failure.kind == "timeout" and finding.case.tensors["input"].numel == 2


def test_the_script_of_a_crash_keeps_the_earlier_call_that_caused_it(monkeypatch, tmp_path):
    source = (
        "import ctypes\nseen = set()\n"
        "def sin(x):\n    seen.add(x.dtype)\n    return ctypes.string_at(0) if len(seen) > 1 else right(x)\n"
        "torch.sin = sin"
    )
    with planted(monkeypatch, tmp_path, source) as faulty:
        (finding,) = search("torch.sin", "gradient", worker=faulty, dtypes=["float32"]).findings
    assert not finding.script.startswith("# This script did not fail") and finding.script.count("torch.sin(") == 2


@pytest.mark.parametrize(("error", "repeats"), [("1", False), ("(torch.get_num_threads() == 1)", True)])
def test_a_script_repeats_the_call_only_if_it_depends_on_the_process(monkeypatch, tmp_path, error, repeats):
    with planted(monkeypatch, tmp_path, f"torch.sin = lambda x: right(x) + {error}") as faulty:
        (finding,) = search("torch.sin", "reference", worker=faulty, dtypes=["float32"]).findings
    assert ("for attempt in" in finding.script) == repeats
    ended = subprocess.run([sys.executable, "-c", finding.script], cwd=tmp_path, capture_output=True, text=True)
    assert "AssertionError" in ended.stderr


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="memory is capped on Linux")
def test_running_out_of_memory_is_a_shrunk_failure(monkeypatch, tmp_path):
    source = "torch.sin = lambda x: (torch.empty(2**29 if x.numel() > 2 else 0), right(x))[1]"
    with planted(monkeypatch, tmp_path, source) as faulty:
        (finding,) = search("torch.sin", "reference", worker=faulty, dtypes=["float32"]).findings
    assert "memory" in finding.failure.message and finding.case.tensors["input"].numel == 3


def test_a_workers_memory_stays_flat(worker):
    worker.preload = []
    worker.restart()

    def peak_after(seed):
        search("torch.mul", "variants", worker=worker, cases=3000, seed=seed)
        return worker.call(resource.getrusage, resource.RUSAGE_SELF).ru_maxrss

    first = peak_after(0)
    assert max(map(peak_after, (1, 2))) < 1.15 * first


def test_a_worker_that_an_op_has_corrupted_fails_no_later_test(worker):
    worker.preload = []
    worker.restart()
    worker.call(exec, "import numpy; numpy.broadcast_shapes = None", {})
    found = search("torch.mul", "batch", worker=worker, cases=30)
    assert found.tally.informative and not found.findings
