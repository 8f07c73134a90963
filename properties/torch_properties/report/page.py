"""Rendering the report. The template escapes everything, so text from ops and errors stays text."""

from collections import Counter, defaultdict
from typing import Any

import jinja2

from .merge import STATUSES, Cell, Merged

RATIO_BINS = range(-12, 1)


def _grid(merged: Merged) -> dict[tuple[str, str], dict[str, Cell]]:
    rows: dict[tuple[str, str], dict[str, Cell]] = defaultdict(dict)
    for (op, name, device), cell in sorted(merged.cells.items()):
        rows[op, device][name] = cell
    return rows


def _ratios(cells: dict[str, Cell]) -> list[int]:
    counts: Counter[str] = sum((cell.tally.ratios for cell in cells.values()), Counter())
    return [counts[str(exponent)] for exponent in RATIO_BINS]


def render(merged: Merged) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = "{:,}".format
    total, rows = merged.total(), _grid(merged)
    context: dict[str, Any] = {
        "merged": merged,
        "total": total,
        "new": [finding for finding in merged.findings if not finding["known"]],
        "known": [finding for finding in merged.findings if finding["known"]],
        "statuses": STATUSES,
        "properties": sorted({name for _, name, _ in merged.cells}),
        "devices": sorted({device for _, _, device in merged.cells}),
        "rows": [(op, device, cells, _ratios(cells)) for (op, device), cells in rows.items()],
        "anchors": {
            (seen["op"], seen["property"], seen["device"]): index
            for index, finding in enumerate(merged.findings)
            for seen in (finding, *finding["also"])
            if not finding["known"]
        },
    }
    return environment.get_template("page.html").render(context)
