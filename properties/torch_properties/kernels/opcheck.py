"""For a `torch.library` op: torch's own opcheck of its schema, autograd and fake registrations, on drawn inputs."""

from torch_strategies.case import Case
from torch_strategies.draw import Draw

from ..laws._law import Law, Target
from ..laws._paths import sometimes_with_gradients
from ..laws._trial import Trial

_TESTS = ("test_schema", "test_autograd_registration", "test_faketensor")


def check(trial: Trial) -> None:
    trial.baseline("result", trial.call())
    arguments = trial.bare_call(function="(lambda *a, **k: (a, k))")
    # An op that has no fake implementation does not claim one.
    tests = (
        _TESTS
        if trial.attempt("meta", trial.bare_call({n: f"{n}.to('meta')" for n in trial.case.tensors}), "the meta call")
        is None
        else _TESTS[:2]
    )
    trial.run("passed", f"torch.library.opcheck({trial.op.name}, *{arguments}, test_utils={tests})", "opcheck")
    trial.comparisons += 1


def prepare(draw: Draw, target: Target, case: Case) -> Case:
    # Autograd lets no op write into a leaf.
    return case if target.op.mutated(case) else sometimes_with_gradients(draw, target, case)


LAW = Law("opcheck", check, prepare=prepare, style=lambda style: style.calm.small, cost=10)
