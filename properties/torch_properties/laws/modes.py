"""A module gives one output under grad, no_grad and inference_mode, as its functional form does. Eval changes no buffer."""

from torch_strategies.accuracy import COPY
from torch_strategies.case import variable
from torch_strategies.dtype import INEXACT

from ._agree import agree
from ._law import Law
from ._loaded import call_on, is_module, load_state
from ._trial import Trial


def check(trial: Trial) -> None:
    case = trial.case
    load_state(trial)
    trial.do(f"expected = {call_on(trial)}", "expected", "module", check="the call", refusable=True)
    for mode in ("no_grad", "inference_mode"):
        if trial.op.mutated(case):
            load_state(trial)
        trial.do(f"with torch.{mode}():\n    {mode} = {call_on(trial)}", mode, "module", check=f"the call under {mode}")
        agree(trial, mode, "expected", f"the output under {mode}")
    buffers = dict(trial.value("module").named_buffers())
    for key in () if case.training else (key for key in case.state if key in buffers):
        counted = trial.comparisons
        agree(trial, f"module.get_buffer({key!r})", variable(key), "a buffer after a call in eval mode", accuracy=COPY)
        trial.comparisons = counted
    if trial.op.functional and (source := trial.op.functional(case)):
        agree(
            trial,
            trial.run("functional", trial.observed(source), "the functional form"),
            "expected",
            "the functional form",
        )


LAW = Law("modes", check, is_module, dtypes=INEXACT, cost=2.5)
