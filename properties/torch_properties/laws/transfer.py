"""device=, dtype= and .to() reach every parameter and buffer, and moving a module there and back keeps its output."""

from torch_strategies.dtype import INEXACT, float32
from torch_strategies.source import module_source

from ._agree import agree
from ._law import Law
from ._loaded import call_on, is_module, load_state
from ._paths import with_setup
from ._trial import Trial

# Tensors that are plain attributes count too: they are the ones that a move forgets.
_HELD = """def held(module):
    plain = [value for part in module.modules() for value in vars(part).values() if torch.is_tensor(value)]
    return [*module.parameters(), *module.buffers(), *plain]"""


def _all_have(trial: Trial, module: str, condition: str, how: str) -> None:
    trial.require(f"all({condition} for p in held({module}))", how, f"{how} leaves a parameter or buffer behind")


def _constructor(trial: Trial) -> None:
    source = module_source(trial.op, trial.case, device="'meta'", dtype="torch.float64")
    error = trial.attempt("made", source, "the constructor with device= and dtype=")
    if error is None:
        _all_have(trial, "made", "p.is_meta", "device=")
        _all_have(trial, "made", "p.dtype == torch.float64 or not p.is_floating_point()", "dtype=")
    elif not (isinstance(error, TypeError) and "argument" in str(error)):
        trial.run("made", source, "the constructor with device= and dtype=")


def _through_dtype(trial: Trial) -> None:
    dtype = next((spec.dtype for spec in trial.case.state.values() if spec.dtype.inexact), float32)
    trial.do(f"module.to({dtype.widest})", "module", check=".to()", refusable=True)
    _all_have(trial, "module", f"p.dtype == {dtype.widest} or not p.is_floating_point()", ".to(dtype)")
    trial.do(f"module.to({dtype})", "module", check=".to()")


def _through_meta(trial: Trial) -> None:
    trial.do(
        "saved = {key: value.clone() for key, value in module.state_dict().items()}\nmodule.to('meta')",
        "module",
        "saved",
        check=".to()",
    )
    _all_have(trial, "module", "p.is_meta", ".to(device)")
    trial.do(
        f"module.to_empty(device={trial.device!r}).load_state_dict(saved)",
        "module",
        check="to_empty and load_state_dict",
    )


_ROUTES = {"dtype": _through_dtype, "meta": _through_meta, "constructor": _constructor}


def check(trial: Trial) -> None:
    load_state(trial)
    trial.do(_HELD, "held")
    expected = trial.baseline("expected", call_on(trial))
    _ROUTES[trial.setup["route"]](trial)
    agree(trial, trial.run("got", call_on(trial), "the call after moving"), expected, "the output after moving")


LAW = Law(
    "transfer",
    check,
    is_module,
    lambda draw, target, case: with_setup(case, route=draw.source.pick(list(_ROUTES), "option")),
    dtypes=INEXACT,
    style=lambda style: style.calm.small,
    cost=4,
)
