"""Write docs/pytorch-bugs.md from the known list, by running each witness on each release.

    python docs/generate_bugs.py PYTHON...

Each PYTHON has one release of torch and this package's dependencies. Scripts come from the first that shows the bug.
"""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from packaging.version import Version

from torch_properties.findings.draft import fenced
from torch_properties.findings.known import load
from torch_properties.runner.witnesses import Witnesses
from torch_properties.worker.client import Worker
from torch_properties.worker.jobs import describe_build

ROOT = Path(__file__).resolve().parent.parent
# A wrong value from a plain call is clearer than one that takes a transform to see.
CLEAREST = ("reference", "batch", "layout", "out", "inplace", "scalars", "variants", "modes", "gradient", "per_sample")
# Keeps the page small enough for a repository's web view to render.
LONGEST_SCRIPT = 10_000
SECTIONS = {"mismatch": "Wrong answers", "crash": "Crashes", "timeout": "Hangs", "error": "Errors on valid calls"}


def witnessed():
    """This build, and the script of each witness that fails on it."""
    with closing(Worker()) as worker:
        build = worker.call(describe_build)
        witnesses = Witnesses([], worker, build["torch"])
        scripts = {}
        for bug in load():
            # One bug may corrupt memory, which must not count against the next.
            worker.restart()
            if witnesses.still_there(bug, "cpu"):
                scripts[bug.id] = witnesses.news[bug.id].script
        return build, scripts


def on_each(pythons):
    path = os.pathsep.join(str(ROOT / folder) for folder in ("strategies", "properties"))
    for python in pythons:
        command = [python, __file__, "--witnesses"]
        yield json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}))


def clarity(bug):
    rank = CLEAREST.index(bug.witness_property) if bug.witness_property in CLEAREST else len(CLEAREST)
    return bug.arguable, list(SECTIONS).index(bug.kind), rank, bug.id


def text(words):
    return "".join(f"\\{character}" if character in "\\*_<[|" else character for character in words)


def describe(entries, seen):
    first = entries[0]
    releases = sorted((release for release, found in seen.items() if any(e.id in found for e in entries)), key=Version)
    links = " ".join(f"<{link}>" for link in dict.fromkeys(entry.link for entry in entries if entry.link))
    yield f"### {first.cause or first.id}"
    yield f"`{first.witness.op}`: {text(first.summary)} {text(first.evidence)}"
    if others := "\n".join(f"- `{entry.witness.op}`: {text(entry.summary)}" for entry in entries[1:]):
        yield f"With the same cause:\n\n{others}"
    yield f"Seen on {', '.join(releases) or 'none of these builds'}. {links}".strip()
    if script := next((found[e.id] for e in entries for found in seen.values() if e.id in found), None):
        too_long = (
            f"It is long: `torch-properties run --op {first.witness.op}` writes it to `.hypothesis/findings/known`."
        )
        shown = fenced(script, "python") if len(script) <= LONGEST_SCRIPT else too_long
        yield f"<details><summary>Script</summary>\n\n{shown}\n\n</details>"


def page(results):
    seen = {Version(build["torch"]).base_version: scripts for build, scripts in results}
    causes = {}
    for bug in sorted(load(), key=clarity):
        causes.setdefault(bug.cause or bug.id, []).append(bug)
    sections = {title: [] for title in (*SECTIONS.values(), "Arguable", "Seen only on other CPUs")}
    for entries in causes.values():
        here = any(entry.id in found for entry in entries for found in seen.values())
        title = "Arguable" if entries[0].arguable else SECTIONS[entries[0].kind] if here else "Seen only on other CPUs"
        sections[title].append(entries)
    sections = {title: listed for title, listed in sections.items() if listed}
    yield "# PyTorch bugs that the suite finds"
    yield (
        f"`python docs/generate_bugs.py PYTHON...` writes this page from the [known list](known-bugs.md). It ran each "
        f"witness on torch {', '.join(sorted(seen, key=Version))}, on a CPU with {results[0][0]['cpu_capability']}. "
        "The root causes, and which bugs are arguable, are model-labelled. A bug with no link may well have been "
        "reported: we have not checked. A script exits with 0 once its bug is fixed."
    )
    rows = [
        f"| [{title}](#{title.lower().replace(' ', '-')}) | {len(listed)} | {sum(map(len, listed))} |"
        for title, listed in sections.items()
    ]
    total = f"| All | {len(causes)} | {sum(map(len, causes.values()))} |"
    yield "\n".join(["| Kind | Root causes | Entries |", "| --- | --: | --: |", *rows, total])
    for title, listed in sections.items():
        yield f"## {title}"
        for entries in listed:
            yield from describe(entries, seen)


if __name__ == "__main__":
    if sys.argv[1:] == ["--witnesses"]:
        json.dump(witnessed(), sys.stdout)
    else:
        blocks = list(page(list(on_each(sys.argv[1:] or [sys.executable]))))
        (ROOT / "docs/pytorch-bugs.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
