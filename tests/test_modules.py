"""Modules: the catalog is complete, per-sample gradients are really compared, and findings are small and stand alone."""

import math
import re
import time

import pytest
import torch
from torch.nn.utils import _per_sample_grad
from torch.nn.utils.rnn import PackedSequence

from planting import BUGS, search, target
from torch_properties.findings.known import Active
from torch_properties.worker.jobs import run_batch
from torch_strategies.catalog import catalog

BASES_AND_CONTAINERS = {
    *("Module", "Container", "RNNBase", "RNNCellBase", "DataParallel", "NLLLoss2d"),
    *("ModuleList", "ModuleDict", "ParameterList", "ParameterDict"),
}
LONGEST_SCRIPT = 20

# module: (the property, when it goes wrong, the constructor arguments that are required or that the fault needs)
FAULTS = {
    "Linear": ("reference", lambda m: m.in_features > 3, "in_features out_features"),
    "Conv2d": ("reference", lambda m: m.padding_mode == "reflect", "in_channels out_channels kernel_size padding_mode"),
    "BatchNorm1d": ("reference", lambda m: m.momentum is None, "num_features momentum"),
    "GRU": ("reference", lambda m: m.bidirectional, "input_size hidden_size bidirectional"),
    "MultiheadAttention": (
        "modes",
        lambda m: m.add_zero_attn and not torch.is_grad_enabled(),
        "embed_dim num_heads add_zero_attn",
    ),
}
WITH_EXPANDED_WEIGHTS = (
    "Linear Conv1d Conv2d Conv3d Embedding LayerNorm GroupNorm InstanceNorm2d RNN GRU LSTM Sequential"
)


def test_every_concrete_module_has_an_entry_with_a_reference():
    classes = {n for n, v in vars(torch.nn).items() if isinstance(v, type) and issubclass(v, torch.nn.Module)}
    defined = {op.name.removeprefix("torch.nn.") for op in catalog().values() if op.kind == "module" and op.reference}
    assert len(defined) >= 150
    assert not classes - defined - BASES_AND_CONTAINERS


def first_failure(name):
    """The first failure of per_sample that is no known bug, unshrunk."""
    chosen = target(name, "per_sample")
    known = Active.of([bug for bug in BUGS if bug.concerns(chosen)], chosen)
    return run_batch(chosen, 0, 0, 40, known, math.inf, time.monotonic).failures[0][1]


def shifted(result):
    if isinstance(result, PackedSequence):
        return result._replace(data=result.data + 100)
    return (shifted(result[0]), *result[1:]) if isinstance(result, tuple) else result + 100


@pytest.mark.parametrize("name", FAULTS)
def test_a_finding_has_the_fewest_constructor_arguments_and_a_short_script(name, monkeypatch):
    law, when, needed = FAULTS[name]
    kind = getattr(torch.nn, name)
    forward = kind.forward

    def wrong(self, *arguments, **options):
        result = forward(self, *arguments, **options)
        return shifted(result) if when(self) else result

    with monkeypatch.context() as patch:
        patch.setattr(kind, "forward", wrong)
        (finding,) = search(f"torch.nn.{name}", law, dtypes=["float32"]).findings
        with pytest.raises(AssertionError):
            exec(finding.script, {})
    exec(finding.script, {})
    # Without a bias a case has fewer elements, so bias=False may stay.
    assert set(finding.case.init) - {"bias"} == set(needed.split())
    assert all(value <= 4 for value in finding.case.init.values() if isinstance(value, int))
    assert set(re.findall(r"^(?:import|from) (\w+)", finding.script, re.MULTILINE)) <= {"cmath", "math", "torch"}
    assert len(finding.script.splitlines()) <= LONGEST_SCRIPT


@pytest.mark.parametrize("name", WITH_EXPANDED_WEIGHTS.split())
def test_a_missing_grad_sample_is_a_finding_for_each_supported_layer(name, monkeypatch):
    monkeypatch.setattr(_per_sample_grad, "call_for_per_sample_grads", lambda module, **options: module)
    assert "no grad_sample" in first_failure(f"torch.nn.{name}").message


def test_a_refusal_that_does_not_say_so_is_a_finding(monkeypatch):
    found = search("torch.nn.PReLU", "per_sample", cases=20)
    assert found.tally.informative > 15 and not found.findings
    monkeypatch.setattr(_per_sample_grad, "call_for_per_sample_grads", lambda module, **options: {}["prelu"])
    assert "KeyError" in first_failure("torch.nn.PReLU").message
