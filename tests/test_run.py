"""Whole runs of the command, with faults planted through --preload."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from command import COMMAND, ENVIRONMENT, FAULTY, FINDINGS, command, findings, records
from torch_properties.cli import main

SELECTION = ["--op", "sin,cos,tan", "--property", "reference,layout,batch", "--dtype", "float32", "--preload", "faulty"]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    (folder / "faulty.py").write_text(FAULTY)
    return folder, command(folder, "run", *SELECTION, "--junitxml", "junit.xml")


@pytest.fixture
def folder(first_run, tmp_path):
    return Path(shutil.copytree(first_run[0], tmp_path / "copy"))


def test_a_run_reports_each_bug_once_and_goes_on_after_a_crash(first_run):
    folder, done = first_run
    found = {finding["op"]: finding for finding in findings(folder) if not finding["known"]}
    assert done.returncode == 1 and "new findings: 3" in done.stdout and "Traceback" not in done.stdout
    assert {op: finding["kind"] for op, finding in found.items()} == {
        "torch.sin": "mismatch",
        "torch.cos": "crash",
        "torch.tan": "error",
    }
    assert "batch" in [other["property"] for other in found["torch.sin"]["also"]]
    assert "16 or more elements" in found["torch.sin"]["needs"] and "\x1b" not in done.stdout
    assert done.stdout.count("No accelerator") == 1
    assert len(ElementTree.parse(folder / "junit.xml").findall(".//failure")) >= 6


def test_scripts_stand_alone_and_follow_the_bug(folder):
    # The package is shadowed, so that a script which needed it would fail for another reason.
    for package in ("torch_properties", "torch_strategies"):
        (folder / f"{package}.py").write_text("raise SystemExit(99)")
    scripts = {
        finding["kind"]: folder / FINDINGS / finding["script"] for finding in findings(folder) if not finding["known"]
    }

    def statuses():
        started = [
            subprocess.Popen([sys.executable, s], cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)})
            for s in scripts.values()
        ]
        return dict(zip(scripts, (process.wait() for process in started), strict=True))

    assert statuses() == {"mismatch": 1, "error": 1, "crash": -signal.SIGSEGV}
    assert all(len(script.read_text().splitlines()) <= 15 for script in scripts.values())
    (folder / "fixed").touch()
    assert set(statuses().values()) == {0}


def test_replay_and_the_next_run_follow_the_bug(folder):
    assert command(folder, "replay", FINDINGS).returncode == 1
    (folder / "fixed").touch()
    assert command(folder, "replay", FINDINGS).returncode == 0
    assert command(folder, "run", *SELECTION).returncode == 0
    assert not [finding for finding in findings(folder) if not finding["known"]]


def test_saved_failures_are_tried_first(folder):
    # With another folder and a budget too short to search, only the example database can supply the crash.
    done = command(
        folder,
        "run",
        "--op",
        "cos",
        "--property",
        "reference",
        "--preload",
        "faulty",
        "--findings",
        "other",
        "--budget",
        "0.01s",
    )
    (before,) = (finding for finding in findings(folder) if finding["kind"] == "crash")
    assert f"other/{before['script']}" in done.stdout


def test_findings_become_known_bugs_whose_witnesses_decide(folder):
    assert command(folder, "known", FINDINGS, "-o", "ours.toml").returncode == 0
    assert "added 0" in command(folder, "known", FINDINGS, "-o", "ours.toml").stdout
    selection = [
        "--op",
        "sin",
        "--property",
        "reference",
        "--dtype",
        "float32",
        "--preload",
        "faulty",
        "--known",
        "ours.toml",
    ]
    done = command(folder, "run", *selection)
    assert done.returncode == 0 and "known bugs hit: 1" in done.stdout
    (folder / "fixed").touch()
    assert "no longer reproducing: sin-reference" in command(folder, "run", *selection).stdout


def test_the_report_keeps_text_as_text(folder):
    assert main(["report", str(folder), "-o", str(folder / "page.html")]) == 0
    page = (folder / "page.html").read_text()
    assert "&lt;script&gt;alert" in page and page.count("<script>") == 1 and "src=" not in page
    (draft,) = (folder / FINDINGS / finding["draft"] for finding in findings(folder) if finding["kind"] == "error")
    assert "````python" in draft.read_text() and "CPU capability" in draft.read_text()


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda text: text[: len(text) // 2], "corrupt"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "upgrade torch-properties"),
        (lambda text: text.replace('"input"', '"x=print(1);y"'), "is not an argument name"),
        (lambda text: "[]", "not a saved case"),
    ],
)
def test_a_bad_case_file_gets_a_clear_message(folder, change, says, capsys):
    case = folder / FINDINGS / findings(folder)[0]["case"]
    case.write_text(change(case.read_text()))
    assert main(["replay", str(case)]) == 2
    assert says in (message := capsys.readouterr().err) and str(case) in message


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ("--op adde", "unknown op 'adde'; the nearest is 'add"),
        ("--property gradiant", "the nearest is 'gradient'"),
        ("--dtype flaot32", "the nearest is 'float32'"),
        ("--op add --device cdua", "the nearest is 'cuda'"),
        ("--op add --preload nowhere", "No module named 'nowhere'"),
        ("--known absent.toml", "absent.toml: No such file"),
        ("--op bitwise_and --dtype float32", "matches no test"),
        ("--budget 5", "--budget must be"),
        ("--shard 3/2", "--shard must be"),
        ("--hypothesis-profile nighty", "the nearest is 'nightly'"),
    ],
)
def test_a_mistake_stops_the_run_with_one_message(options, says, tmp_path):
    done = command(tmp_path, "run", *options.split())
    assert done.returncode == 4 and says in done.stderr and len(done.stderr.strip().splitlines()) == 1


def test_nights_differ_and_a_seed_repeats_also_in_ci(tmp_path):
    options = ["run", "--op", "neg", "--property", "purity", "--hypothesis-profile", "nightly"]
    for _ in range(2):
        assert command(tmp_path, *options, CI="true").returncode == 0
    (first, (one,)), (second, (two,)) = records(tmp_path)
    command(tmp_path, *options, "--hypothesis-seed", first["seed"])
    (again,) = records(tmp_path)[2][1]
    assert first["seed"] != second["seed"] and one["tally"] != two["tally"] and one["tally"] == again["tally"]


def test_shards_sharing_a_folder_cover_every_test_once(tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    options = [
        "run",
        "--op",
        "sin,tan,exp",
        "--property",
        "reference,purity",
        "--dtype",
        "float32",
        "--preload",
        "faulty",
    ]
    runs = [[*COMMAND, *options, "--shard", "1/2", "-n", "2"], [*COMMAND, *options, "--shard", "2/2"]]
    assert [run.wait() for run in [subprocess.Popen(run, cwd=tmp_path, env=ENVIRONMENT) for run in runs]] == [1, 1]
    tests = [(test["op"], test["property"]) for _, lines in records(tmp_path) for test in lines]
    assert len(tests) == len(set(tests)) == 6
    sightings = [
        (seen["op"], seen["property"])
        for group in findings(tmp_path)
        for seen in (group, *group["also"])
        if not seen["known"]
    ]
    assert set(sightings) == {("torch.sin", "reference"), ("torch.tan", "reference"), ("torch.tan", "purity")}


def test_another_cpu_capability_is_a_second_side(tmp_path):
    done = command(tmp_path, "run", "--op", "exp", "--against", "default")
    assert (
        done.returncode == 0 and "(DEFAULT)" in done.stdout and records(tmp_path)[0][1][0]["tally"]["informative"] > 50
    )
    (tmp_path / "faulty.py").write_text(FAULTY)
    done = command(tmp_path, "run", "--op", "sin", "--against", sys.executable, "--preload", "faulty")
    assert done.returncode == 1 and "this build's result" in done.stdout


def processes_in(folder):
    def is_there(process):
        try:
            return (process / "cwd").resolve(strict=True) == folder.resolve()
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if is_there(process)]


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.1)
    return condition()


@pytest.mark.skipif(not Path("/proc").exists(), reason="processes are found through /proc")
@pytest.mark.parametrize(
    ("number", "processes"), [(signal.SIGINT, 0), (signal.SIGTERM, 0), (signal.SIGKILL, 0), (signal.SIGKILL, 2)]
)
def test_a_killed_run_keeps_its_findings_and_leaves_no_worker(number, processes, tmp_path):
    # tanh never returns, so that the worker is stuck inside an op when the run is killed.
    stuck = "import time\ntorch.tanh = lambda x: (open('stuck', 'w'), time.sleep(1000))"
    (tmp_path / "faulty.py").write_text(FAULTY + stuck)
    options = ["run", "--op", "sin,tanh", "--property", "reference", "--preload", "faulty", "-n", str(processes)]
    run = subprocess.Popen(
        [*COMMAND, *options],
        cwd=tmp_path,
        env=ENVIRONMENT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert eventually(
        lambda: (tmp_path / "stuck").exists() and any(not finding["known"] for finding in findings(tmp_path))
    )
    assert len(processes_in(tmp_path)) >= 3
    run.send_signal(number)
    assert run.wait() != 0 and eventually(lambda: not processes_in(tmp_path))
    finding = findings(tmp_path)[0]
    compile((tmp_path / FINDINGS / finding["script"]).read_text(), "repro.py", "exec")
    assert json.loads((tmp_path / FINDINGS / finding["case"]).read_text())["case"]["op"] == "torch.sin"
    assert main(["report", str(tmp_path), "-o", str(tmp_path / "page.html")]) == 0


def test_list_gives_each_op_its_properties(capsys):
    assert main(["list", "--json"]) == 0
    rows = {row["name"]: row for row in json.loads(capsys.readouterr().out)}
    assert rows["torch.nn.Linear"]["kind"] == "module" and "per_sample" in rows["torch.nn.Linear"]["properties"]
    assert "out" in rows["torch.add"]["properties"] and "gradient" not in rows["torch.eq"]["properties"]
