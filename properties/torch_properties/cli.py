"""The `torch-properties` command."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .findings.known import BadFile
from .findings.store import add_findings, write_atomically
from .runner.selection import BadOption


def run(arguments: Sequence[str]) -> int:
    import pytest

    from .runner import plugin

    # Its own settings file and root keep the settings and conftest files of the current folder's project out of it.
    own = [
        "-c",
        str(plugin.SUITE / "standalone.ini"),
        "--rootdir",
        str(plugin.SUITE),
        "--confcutdir",
        str(plugin.SUITE),
    ]
    quiet = ["-p", "no:cacheprovider", "-W", "ignore::pytest.PytestAssertRewriteWarning"]
    return int(pytest.main([str(plugin.SUITE), "-p", plugin.__name__, *own, *quiet, *arguments]))


def _list(options: argparse.Namespace) -> int:
    from torch_strategies.capability import capabilities
    from torch_strategies.catalog import left_out

    from .laws import laws
    from .runner.selection import select_ops

    rows = [
        {
            "name": op.name,
            "kind": op.kind,
            "properties": [name for name, law in laws().items() if law.covers(op, capabilities(op))],
        }
        for op in select_ops(options.op)
    ]
    if options.json:
        print(json.dumps(rows, indent=1))
        return 0
    for row in rows:
        print(f"{row['name']:52} {' '.join(row['properties'])}")
    for name, reason in () if options.op else left_out().items():
        print(f"{name:52} left out: {reason}")
    return 0


def _replay(options: argparse.Namespace) -> int:
    from .runner.replay import replay

    return int(replay(options.paths, options.preload, options.in_process))


def _report(options: argparse.Namespace) -> int:
    from .report.merge import merge
    from .report.page import render

    write_atomically(options.output, render(merge(options.folders)))
    print(f"wrote {options.output}")
    return 0


def _known(options: argparse.Namespace) -> int:
    from .report.merge import findings_folders

    added = add_findings(options.output, findings_folders(options.folders))
    print(f"added {added} entries to {options.output}")
    return 0


def _snapshot(options: argparse.Namespace) -> int:
    from torch_strategies.catalog import catalog, unknown

    from .snapshot import write_snapshot
    from .worker.client import Worker

    families = {op.family for op in catalog().values()}
    for name in set(options.families) - families:
        raise BadOption(unknown("family", name, families))
    unusable = write_snapshot(
        Worker(), [op for op in catalog().values() if op.family in (options.families or families)]
    )
    for name in unusable:
        print(f"{name} raises on ordinary cases of every dtype")
    return int(bool(unusable))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="torch-properties", description="Property tests for PyTorch.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("run", help="run the suite; takes pytest's options too")
    listing = commands.add_parser("list", help="show each op and module, with the properties that apply to it")
    listing.add_argument("--json", action="store_true")
    listing.add_argument("--op", action="append", default=[], metavar="NAME")
    listing.set_defaults(command=_list)
    replay = commands.add_parser("replay", help="rerun saved findings; exit 1 if any still fails")
    replay.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a findings folder, one finding's folder, or a case file"
    )
    replay.add_argument(
        "--preload", action="append", metavar="MODULE", help="import these in place of the saved modules"
    )
    replay.add_argument("--in-process", action="store_true", help="run ops in this process, for a debugger")
    replay.set_defaults(command=_replay)
    for name, command, text in (
        ("report", _report, "merge runs into one HTML page"),
        ("known", _known, "add the new findings of runs to a known-bugs file"),
    ):
        merging = commands.add_parser(name, help=text)
        merging.add_argument(
            "folders", nargs="+", type=Path, metavar="DIR", help="a findings folder, or a folder of them"
        )
        merging.add_argument("-o", "--output", required=True, type=Path, metavar="FILE")
        merging.set_defaults(command=command)
    snapshot = commands.add_parser("snapshot", help="for contributors: record each op's dtypes and forms anew")
    snapshot.add_argument("families", nargs="*", metavar="FAMILY", help="such as ops.unary; default: all")
    snapshot.set_defaults(command=_snapshot)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if list(arguments[:1]) == ["run"]:
        return run(arguments[1:])
    options = _parser().parse_args(arguments)
    try:
        return int(options.command(options))
    except (BadOption, BadFile) as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        print(f"ERROR: {error.filename}: {error.strerror}", file=sys.stderr)
        return 2
