"""torch.compile agrees with eager, in values and gradients. It runs only when named."""

from torch_strategies.dtype import bfloat16, float32, int64
from torch_strategies.torch_private import COMPILE_LIMITS, INDUCTOR

from ._failure import Skipped
from ._law import Law
from ._paths import agree_throughout, sometimes_with_gradients
from ._trial import Trial

# The backend counts its graphs, because Dynamo falls back to eager in silence.
_COMPILE = """torch.compiler.reset()
graphs = []
def backend(graph, inputs):
    graphs.append(graph)
    return {inductor}(graph, inputs)
compiled = torch.compile(f, backend=backend, fullgraph=True, dynamic=False)"""


def check(trial: Trial) -> None:
    names = ", ".join(trial.case.tensors)
    trial.do(f"def f({names}):\n    return {trial.call()}", "f")
    expected = trial.baseline("expected", f"f({names})")
    trial.do(_COMPILE.format(inductor=INDUCTOR), "compiled", "graphs")
    error = trial.probe("got", f"compiled({names})", "the compiled call")
    if type(error).__name__ in COMPILE_LIMITS:
        raise Skipped("Dynamo cannot trace the call as one graph")
    if error:
        trial.baseline("got", f"compiled({names})", "the compiled call")
    if not trial.value("graphs"):
        raise Skipped("nothing was compiled")
    agree_throughout(trial, "got", expected, "the compiled call")


LAW = Law(
    "compile",
    check,
    lambda op, has: op.random is not True,
    lambda draw, target, case: None if target.op.is_random(case) else sometimes_with_gradients(draw, target, case),
    dtypes=(float32, bfloat16, int64),
    style=lambda style: style.small,
    cost=20,
    opt_in=True,
    seconds=300,
)
