"""Two ways to the same result must agree, in values and in the gradient of each input that needs one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch_strategies.case import Case, TensorSpec
from torch_strategies.draw import Draw
from torch_strategies.dtype import COMPLEX, DType
from torch_strategies.layout import PLAIN, Layout
from torch_strategies.value import Recipe

from ._agree import agree
from ._failure import Skipped
from ._law import Target
from ._trial import Trial


def with_setup(case: Case, **setup: Any) -> Case:
    return replace(case, setup=case.setup | setup)


def with_gradients(draw: Draw, case: Case) -> Case | None:
    """Choose which inputs need a gradient, and the values and layout of the incoming one. None if no input can."""
    names = [name for name, spec in case.tensors.items() if spec.differentiable]
    if not names:
        return None
    if len(names) > 1 and draw.flag(0.5, "grad"):
        kept = draw.source.pick(names, "grad")
        names = [name for name in names if name == kept or draw.flag(0.4, "grad")]
    return with_setup(case, grad=tuple(names), grad_output=draw.layout(), grad_seed=draw.seed())


def sometimes_with_gradients(draw: Draw, target: Target, case: Case) -> Case:
    return (target.has("backward") and draw.flag(0.5, "grad") and with_gradients(draw, case)) or case


def noise(trial: Trial, shape: tuple[int, ...], dtype: DType, index: int, layout: Layout = PLAIN) -> TensorSpec:
    """Ordinary values for an incoming gradient or a direction."""
    layout = layout._replace(conj=layout.conj and dtype.kind == COMPLEX)
    return TensorSpec(shape, dtype, Recipe("normal", trial.setup["grad_seed"] + 17 * index), layout)


@dataclass
class Backward:
    """The parts of a result that take a gradient, by position among its leaves, and the gradient that each is given."""

    trial: Trial
    incoming: dict[int, TensorSpec]

    @classmethod
    def of(cls, trial: Trial, result: str) -> "Backward":
        layout = trial.setup.get("grad_output", PLAIN)
        found = [
            (i, leaf) for i, leaf in enumerate(trial.leaves(result)) if leaf.is_tensor and leaf.value.requires_grad
        ]
        return cls(
            trial, {i: noise(trial, leaf.shape, leaf.dtype, i, layout) for i, leaf in found if "grad" in trial.setup}
        )

    def bind(self, suffix: str = "", change: Any = None, device: str | None = None) -> list[str]:
        names = [f"grad_output{index or ''}{suffix}" for index in self.incoming]
        for name, spec in zip(names, self.incoming.values(), strict=True):
            if name not in self.trial.program.variables:
                self.trial.bind(name, change(spec) if change else spec, device=device)
        return names

    def source(self, result: str, rename: Mapping[str, str] = {}, incoming: list[str] | None = None) -> str:
        """Source for the gradients of `result`, as a tuple."""
        parts = self.trial.leaves(result)
        outputs = ", ".join(result + parts[index].path for index in self.incoming)
        inputs = ", ".join(rename.get(name, name) for name in self.trial.setup["grad"])
        given = ", ".join(incoming or self.bind())
        return f"torch.autograd.grad([{outputs}], [{inputs}], [{given}], materialize_grads=True)"


def expected_gradients(
    backward: Backward, result: str, rename: Mapping[str, str] = {}, incoming: list[str] | None = None
) -> bool:
    """Put the gradients of `result` in `expected_grads`, if it has any."""
    if not backward.incoming:
        return False
    try:
        backward.trial.baseline("expected_grads", backward.source(result, rename, incoming), "backward")
    except Skipped as skip:
        backward.trial.remarks.append(f"backward: {skip}")
        return False
    return True


def agree_in_gradients(
    backward: Backward, got: str, check: str, rename: Mapping[str, str] = {}, refusable: bool = False, **options: Any
) -> None:
    """The gradients of `got` must be those in `expected_grads`."""
    trial, grads = backward.trial, f"{got}_grads"
    if len(trial.leaves(got)) > max(backward.incoming):
        trial.do(f"{grads} = {backward.source(got, rename)}", grads, check=f"backward of {check}", refusable=refusable)
        agree(trial, grads, "expected_grads", f"gradient of {check}", gradient=True, **options)


def agree_throughout(trial: Trial, got: str, expected: str, check: str) -> None:
    """Two results of the same variables agree in values and gradients."""
    agree(trial, got, expected, check)
    backward = Backward.of(trial, expected)
    if expected_gradients(backward, expected):
        agree_in_gradients(backward, got, check)
