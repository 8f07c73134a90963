"""What torch itself was seen to offer for each op: a generated snapshot, one file for each family."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .dtype import DType, dtype_named
from .entry import Op

FOLDER = Path(__file__).parent / "capabilities"


class Capabilities(NamedTuple):
    """`features` holds any of "out", "method", "inplace", "backward" and "forward_ad". `release` is where they were seen."""

    dtypes: tuple[DType, ...]
    features: frozenset[str]
    release: str = ""


@cache
def _snapshot(family: str) -> dict[str, Capabilities]:
    path = FOLDER / f"{family}.json"
    data = json.loads(path.read_text()) if path.exists() else {"ops": {}}
    return {
        name: Capabilities(tuple(map(dtype_named, dtypes.split())), frozenset(features.split()), data["torch"])
        for name, (dtypes, features) in data["ops"].items()
    }


def capabilities(op: Op) -> Capabilities:
    try:
        return _snapshot(op.family)[op.name]
    except KeyError:
        raise LookupError(f"{op.name} is not in the snapshot; run: torch-properties snapshot {op.family}") from None
