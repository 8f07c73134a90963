"""Known-bug files, and what their entries do and do not absorb."""

import json

import pytest
import torch

from planting import search, target
from torch_properties.findings.known import BadFile, load, read_file
from torch_properties.runner.witnesses import Witnesses
from torch_properties.worker.client import InProcess, JobError

WITNESS = {
    "op": "torch.sin",
    "dtype": "float32",
    "args": {"input": {"tensor": [], "dtype": "float32", "values": [0.0]}},
}
ENTRY = f"""format = 1
[[bug]]
id = "sin-of-zero"
ops = ["sin"]
properties = ["reference"]
kind = "mismatch"
when = ["input == 0", "got == 1 or symptom == zero sign"]
summary = "sin(0) is 1."
evidence = "It is 0."
witness.property = "reference"
witness.case = '{json.dumps(WITNESS)}'
"""


@pytest.fixture
def read(tmp_path):
    def bugs(text, encoding="utf-8"):
        (tmp_path / "bugs.toml").write_bytes(text.encode(encoding))
        return read_file(tmp_path / "bugs.toml")

    return bugs


def plant(monkeypatch, where):
    monkeypatch.setattr(torch, "sin", lambda x, right=torch.sin: torch.where(where(x), 1, right(x)))


def test_a_known_bug_is_counted_and_the_search_goes_on(read, monkeypatch):
    plant(monkeypatch, lambda x: x == 0)
    found = search("torch.sin", "reference", dtypes=["float32"], known=read(ENTRY))
    assert not found.findings and 0 < found.tally.known["sin-of-zero"] < found.tally.cases == 150


def test_a_new_bug_beside_a_known_one_is_found_and_does_not_shrink_into_it(read, monkeypatch):
    plant(monkeypatch, lambda x: (x == 0) | ((x == 2.5) & (x == 0).any()))
    (finding,) = search("torch.sin", "reference", dtypes=["float32"], known=read(ENTRY), cases=600).findings
    assert sorted(finding.case.tensors["input"].array.ravel().tolist()) == [0, 2.5]


def test_a_test_that_one_bug_fills_goes_on_with_cases_beside_it(read, monkeypatch):
    bugs = read(ENTRY.replace("input == 0", "input.ndim >= 2"))
    plant(monkeypatch, lambda x: torch.tensor(x.ndim >= 2))
    found = search("torch.sin", "reference", dtypes=["float32"], known=bugs, cases=40)
    assert found.tally.wide == ["sin-of-zero"]
    found.get_past_known_bugs(0)
    assert not found.findings and not found.tally.wide and found.tally.informative > 0.8 * found.tally.cases


def test_a_bug_on_every_input_stays_wide(read, monkeypatch):
    plant(monkeypatch, lambda x: torch.tensor(True))
    bugs = read(ENTRY.replace("input == 0", "input.ndim >= 0"))
    found = search("torch.sin", "reference", dtypes=["float32"], known=bugs, cases=40)
    found.get_past_known_bugs(0)
    assert not found.findings and found.tally.wide == ["sin-of-zero"]


def test_a_fault_in_an_op_with_a_built_in_entry_is_still_caught(monkeypatch):
    monkeypatch.setattr(
        torch, "fmod", lambda a, b, right=torch.fmod: (y := right(a, b)).masked_fill(y == 0.5, torch.nan)
    )
    assert search("torch.fmod", "reference", dtypes=["float32"]).findings


def test_the_witness_and_the_fixing_release_decide_whether_an_entry_applies(read, monkeypatch):
    sin, bugs = target("torch.sin", "reference"), read(ENTRY + 'fixed_in = "2.15"')
    assert Witnesses(bugs, InProcess(), "2.13.0+cpu").active(sin) is None
    plant(monkeypatch, lambda x: x == 0)
    assert Witnesses(bugs, InProcess(), "2.13.0+cpu").active(sin)
    later = Witnesses(bugs, InProcess(), "2.15.0+cpu")
    assert later.active(sin) is None and later.regressions_to_try(sin) == [bugs[0].witness]


def test_a_witness_that_passes_by_luck_is_tried_again(read, monkeypatch):
    luck = iter([False])
    plant(monkeypatch, lambda x: torch.tensor(next(luck, True)))
    assert Witnesses(read(ENTRY), InProcess(), "2.13.0").active(target("torch.sin", "reference"))


def test_a_fatal_witness_that_breaks_our_own_code_counts_and_costs_its_worker(read):
    class Corrupted:
        isolated, preload, restarts = True, (), 0

        def call(self, *arguments):
            self.restarts = 0
            raise JobError("ValueError: negative dimensions are not allowed", "")

        def restart(self):
            self.restarts += 1

    worker, bugs = Corrupted(), read(ENTRY.replace('"mismatch"', '"crash"'))
    assert Witnesses(bugs, worker, "2.13.0").active(target("torch.sin", "reference")) and worker.restarts


def test_a_file_saved_on_windows_reads_the_same(read):
    assert read(ENTRY.replace("\n", "\r\n"), "utf-8-sig")[0].when == read(ENTRY)[0].when


@pytest.mark.parametrize(
    ("right", "wrong", "says"),
    [
        ("[[bug]]", "[[bug]", "line 2"),
        ("[[bug]]", "[bug]", r"\[\[bug\]\]"),
        ("format = 1", "format = 2", "upgrade"),
        ("summary", "sumary", "the nearest is 'summary'"),
        ('["sin"]', '"sin"', "ops must be a list"),
        ('["sin"]', '["sinn"]', "unknown op 'sinn'"),
        ('["reference"]', '["refrence"]', "the nearest is 'reference'"),
        ("input == 0", "__import__('os').getpid()", "cannot read the condition"),
        ("input == 0", "input.asb > 0", "unknown trait"),
        ("input == 0", "input > big", "needs a number"),
        ('evidence = "It is 0."', "", "evidence is missing"),
        ('"tensor": []', '"tensor": [99999, 99999]', "at most"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(read, right, wrong, says):
    with pytest.raises(BadFile, match=f"bugs.toml: .*{says}"):
        read(ENTRY.replace(right, wrong))


def test_an_id_may_not_be_used_twice(tmp_path):
    for name in ("a.toml", "b.toml"):
        (tmp_path / name).write_text(ENTRY)
    with pytest.raises(BadFile, match="used twice"):
        load([tmp_path / "a.toml", tmp_path / "b.toml"])
