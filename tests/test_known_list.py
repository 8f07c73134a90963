"""Each built-in entry describes its own witness."""

import importlib
from contextlib import closing

import pytest

from command import ROOT
from planting import BUGS
from torch_properties.findings.bench import Bench
from torch_properties.findings.known import BUILT_IN, Active, read_file
from torch_properties.runner.witnesses import HANG_LIMIT, witness_target
from torch_properties.worker.client import Worker


@pytest.fixture(scope="module")
def worker():
    with closing(Worker()) as started:
        yield started


def is_own_witness(bug, worker):
    target = witness_target(bug, "cpu")

    def failure(bugs):
        active = Active.of([other for other in bugs if other.concerns(target)], target)
        return Bench(worker, target, active).run(bug.witness, seconds=HANG_LIMIT if bug.kind == "timeout" else None)

    # A witness may pass on another build, but then the entry is inactive.
    return bug.concerns(target) and (failure([]) is None or (failure([bug]) is None or failure(BUGS) is None))


@pytest.mark.parametrize("path", sorted(BUILT_IN.glob("*.toml")), ids=lambda path: path.stem)
def test_a_witness_that_fails_is_matched(path, worker):
    assert not [bug.id for bug in read_file(path) if not is_own_witness(bug, worker)]


def test_the_recall_benchmark_names_entries_that_exist(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    sought = {bug.entry for bug in importlib.import_module("recall").BUGS}
    assert len(sought) > 25 and not sought - {bug.id for bug in BUGS}
