"""The device property, against a simulated PrivateUse1 device."""

import subprocess
import sys
from contextlib import closing

import pytest

from command import ENVIRONMENT, ROOT
from planting import search
from torch_properties.runner.tester import status_of
from torch_properties.worker.client import Worker


@pytest.fixture(scope="module")
def worker():
    with closing(Worker(["simulated_device"])) as started:
        yield started


def on_device(worker, op, fault="", law="device", **options):
    # Each fresh worker and each script imports the preloads anew, so the fault is a module of its own.
    worker.preload = ["simulated_device", *([f"simulated_faults.{fault}"] if fault else [])]
    worker.restart()
    return search(op, law, worker=worker, device="sim", cases=60, **options)


@pytest.mark.parametrize("op", ["torch.sin", "torch.add", "torch.sum", "torch.mm", "torch.nn.Linear"])
def test_a_right_device_passes(worker, op):
    found = on_device(worker, op)
    assert not found.findings and not found.unconfirmed and found.tally.informative > 0.8 * found.tally.cases


@pytest.mark.parametrize(
    ("fault", "law", "says"),
    [
        ("wrong_tail", "device", "the result on the device at [8]"),
        ("wrong_gradient", "device", "gradient on the device"),
        ("computes_elsewhere", "device", "is on cpu, but should be on sim"),
        ("computes_elsewhere", "reference", "is on cpu, but should be on sim"),
    ],
)
def test_a_fault_in_the_device_is_caught(worker, fault, law, says):
    (finding,) = on_device(worker, "torch.sin", fault, law, dtypes=["float32"]).findings
    assert says in finding.failure.message and "import simulated_device" in finding.script


def test_not_implemented_is_apart_from_wrong(worker):
    assert status_of(on_device(worker, "torch.sin", "unimplemented")) == "not implemented"


def test_a_device_without_float64_is_judged_against_the_cpus(worker):
    assert (
        status_of(on_device(worker, "torch.sin", "no_float64", "gradient", dtypes=["float32", "float64"])) == "passed"
    )
    worker.preload.append("simulated_faults.wrong_gradient")
    worker.restart()
    assert search("torch.sin", "gradient", worker=worker, device="sim", dtypes=["float32", "float64"]).findings


def test_a_device_side_assert_costs_one_worker(worker):
    found = on_device(worker, "torch.sin", "sticky_assert", dtypes=["float32"])
    (finding,) = found.findings
    # Were the poisoned worker kept, every smaller case would seem to fail too.
    assert "device-side assert" in finding.failure.message and finding.case.tensors["input"].numel == 9


def test_check_runs_on_the_accelerator_too():
    script = """
import simulated_faults.wrong_tail, torch
from torch_properties import check
def device_only(x):
    assert x.device.type == "sim"
    return x.tanh()
some = {"properties": ["reference", "device"], "dtypes": "float32"}
print(list(check(torch.tanh, "(n)", **some).properties))
print(check(device_only, "(n)", reference=torch.tanh, **some).skipped["device"])
check(torch.sin, "(n)", **some)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT / "tests", env=ENVIRONMENT, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["['device']", "it is not run on the CPU"], done.stderr
    assert "sin fails the device property on sim" in done.stderr
