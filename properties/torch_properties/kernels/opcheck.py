"""For a `torch.library` op: torch's own opcheck of its schema, autograd and fake registrations, on drawn inputs."""

from ..laws._law import Law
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


LAW = Law("opcheck", check, prepare=sometimes_with_gradients, style=lambda style: style.calm.small, cost=10)
