"""A Markdown bug report for a person to review and file."""

import re
from collections.abc import Mapping
from typing import Any

from .finding import Finding


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.strip()}\n{fence}"


def draft(finding: Finding, build: Mapping[str, Any]) -> str:
    target, failure = finding.target, finding.failure
    trouble = {"mismatch": "gives a wrong result", "error": "raises", "crash": "crashes", "timeout": "hangs"}[
        failure.kind
    ]
    dtype = f" in {finding.case.dtype.name}" if finding.case.dtype else ""
    facts = [failure.message]
    if failure.got:
        wide = " (computed in float64)" if target.law.name in ("reference", "gradient") else ""
        facts += [
            "",
            f"got:           {failure.got}",
            f"expected:      {failure.expected}{wide}",
            f"allowed error: {failure.allowed}",
        ]
    versions = [f"PyTorch: {build['torch']}", f"Python: {build['python']}", f"OS: {build['platform']}"]
    versions += [f"CPU capability: {build['cpu_capability']}", f"Device: {target.device}"]
    sections = [
        f"# `{target.op.name}` {trouble}{dtype} on {target.device}",
        "### 🐛 Describe the bug",
        fenced(finding.script, "python"),
        fenced("\n".join([*facts, "", f"needs: {finding.needs}"])),
        f"Found by the `{target.law.name}` property of torch-properties.",
        "### Versions",
        fenced("\n".join(versions)),
    ]
    return "\n\n".join(sections) + "\n"
