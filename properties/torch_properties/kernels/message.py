"""The text of a failed check: the shrunk call, what is wrong, the way out if that is intended, and a script."""

import textwrap
from dataclasses import replace

import numpy as np

from torch_strategies.case import Case
from torch_strategies.entry import Op

from ..findings.finding import Finding, describe
from ..findings.script import UNVERIFIED
from .inputs import FromSignature, Inputs

LONGEST_LINE = 2000


def named_call(finding: Finding) -> str:
    """The call with every argument named, and without the machinery that passes a module's parameters."""
    op, case = finding.target.op, Case(kwargs=finding.case.arguments)
    return replace(finding, target=replace(finding.target, op=Op(op.name, op.generate)), case=case).call


def _hint(finding: Finding, inputs: FromSignature | None) -> str:
    failure, law, specs = finding.failure, finding.target.law.name, finding.case.tensors
    masked = [name for name, spec in specs.items() if inputs and (spec.array == -np.inf).any()]
    sizes = (inputs and inputs.signature.sizes_of(finding.case.arguments)) or {}
    empty = {name: (1, None) for name, dims in sizes.items() if 0 in dims}
    hints = {
        "If it is meant to change an argument, name that in mutates=.": failure.check == "an input after the call",
        "If backward need not be differentiable, mark it @torch.autograd.function.once_differentiable.": (
            law == "second_order"
        ),
        "If the gradient is by design not the derivative, give a reference that has it, or say skip='gradient'.": (
            law == "gradient" and "numeric" in finding.script and not finding.target.op.twin
        ),
        "If the kernel's dtype is the right one, cast the reference's result to it.": (
            law == "reference" and failure.symptom == "dtype"
        ),
        f"If it need not take an empty dim, say sizes={empty}.": empty,
        f"If it need not take -inf there, say values={dict.fromkeys(masked, (-1e4, 1e4))}.": masked,
    }
    return next((hint for hint, holds in hints.items() if holds), "")


def failure_message(finding: Finding, inputs: Inputs) -> str:
    target = finding.target
    # The call shows the keywords already.
    phrases = [phrase for phrase in finding.needs.phrases if phrase.partition("=")[0] not in finding.case.kwargs]
    shorter = {"call": named_call(finding), "needs": replace(finding.needs, phrases=phrases)}
    *lines, _ = describe(finding.summary() | shorter, "").splitlines()
    if needing := finding.case.setup.get("grad"):
        lines[0] += f", differentiated by {', '.join(needing)}"
    # The script's first comment repeats the message.
    script = finding.script.removeprefix(UNVERIFIED).splitlines()[1:]
    shown = "\n".join(line if len(line) < LONGEST_LINE else f"{line[:200]} ..." for line in script)
    hint = _hint(finding, inputs if isinstance(inputs, FromSignature) else None)
    head = f"{target.op.name} fails the {target.law.name} property on {target.device}:"
    return "\n".join([head, *(f"  {line}" for line in (*lines, hint) if line), "", textwrap.indent(shown, "    ")])
