"""Per-sample gradients, from ExpandedWeights and from vmap(grad), equal a loop over the batch."""

from torch_strategies.capability import Capabilities
from torch_strategies.case import Case, variable
from torch_strategies.draw import Draw
from torch_strategies.dtype import float32, float64
from torch_strategies.entry import Batch, Op
from torch_strategies.torch_private import PER_SAMPLE_IMPORT

from ._agree import agree
from ._derivative import weighted_result
from ._failure import Skipped
from ._law import Law, Target
from ._loaded import call_on, load_state
from ._paths import Backward, with_setup
from ._trial import Trial

MOST_SAMPLES = 8


def applies(op: Op, has: Capabilities) -> bool:
    return op.kind == "module" and op.batch is not None and {"backward", "parameters"} <= has.features


def _can_map(case: Case, batch: Batch) -> bool:
    """vmap cannot batch what is read on the host, such as the lengths of a packed sequence."""
    return not any(case.tensors[name].host for name in batch.dims)


def prepare(draw: Draw, target: Target, case: Case) -> Case | None:
    op = target.op
    batch = op.batch(case) if op.batch else None
    if batch is None or op.is_random(case) or not any(spec.differentiable for spec in case.state.values()):
        return None
    name, dim = next(iter(batch.dims.items()))
    if not 0 < case.tensors[name].shape[dim] <= MOST_SAMPLES:
        return None
    # ExpandedWeights wraps a plain call of the module, so a call that is written another way is left to vmap.
    plain = "{state}" not in (op.template(case) if callable(op.template) else op.template)
    ways = ["ExpandedWeights"] * plain + ["vmap"] * _can_map(case, batch)
    if not ways:
        return None
    return with_setup(
        case,
        grad=tuple(name for name in batch.dims if case.tensors[name].differentiable),
        grad_seed=draw.seed(),
        how=draw.source.pick(ways, "option"),
        loss=draw.choice(["sum", "mean"]),
        of_inputs=not draw.flag(0.35),
        twice=draw.flag(0.3),
    )


def _expanded_weights(trial: Trial, names: list[str], count: int, batch_first: bool) -> None:
    setup = trial.setup
    options = f"batch_size={count}, loss_reduction={setup['loss']!r}, batch_first={batch_first}"
    share = f" / {count}" * (setup["loss"] == "mean")
    trial.do(
        f"{PER_SAMPLE_IMPORT}\nexpanded = call_for_per_sample_grads(module, {options})", "expanded", refusable=True
    )
    detached = () if setup.get("of_inputs", True) else setup["grad"]
    if detached:
        # A layer that is taken when its input needs a gradient may not be refused when it needs none.
        trial.baseline("taken", f"loss(expanded, {', '.join(names)}).backward()", "ExpandedWeights")
        trial.do("for p in parameters.values():\n    p.grad_sample = None", "parameters")
    given = ", ".join(name + ".detach()" * (name in detached) for name in names)
    backward = f"(loss(expanded, {given}){share}).backward()"
    trial.do(backward, "parameters", *setup["grad"], check="ExpandedWeights", refusable=not detached)
    missing = "a parameter has no grad_sample"
    if trial.require(
        "all(getattr(p, 'grad_sample', None) is not None for p in parameters.values())", "grad_sample", missing
    ):
        got = trial.run("got", "[p.grad_sample for p in parameters.values()]", "ExpandedWeights")
        agree(trial, got, "expected", "per-sample gradient from ExpandedWeights", gradient=True)
    if not detached and (inputs := ", ".join(setup["grad"])):
        grads = trial.run("grads", f"[x.grad for x in [{inputs}]]", "backward")
        due = trial.run("scaled", f"[grad{share} for grad in due]", "backward") if share else "due"
        agree(trial, grads, due, "input gradient under ExpandedWeights", gradient=True)


def _vmap_grad(trial: Trial, dims: dict[str, int]) -> None:
    ones = ", ".join(f"{name}.unsqueeze({dim})" for name, dim in dims.items())
    trial.do(
        f"def one(values, {', '.join(dims)}):\n    return loss(lambda *a, **k: torch.func.functional_call(module, values, a, k), {ones})",
        "one",
    )
    # An input that is left out still needs a gradient outside the transform.
    inputs = trial.setup["grad"] if trial.setup.get("of_inputs") else ()
    places = (0, *(1 + list(dims).index(name) for name in inputs))
    out_dims = (0, *(dims[name] for name in inputs))
    mapped = f"torch.vmap(torch.func.grad(one, {places}), in_dims={(None, *dims.values())}, out_dims={out_dims})"
    values = "{k: p.detach() for k, p in parameters.items()}"
    trial.baseline("grads", f"{mapped}({values}, {', '.join(dims)})", "vmap(grad)")
    got = trial.run("got", "list(grads[0].values())", "vmap(grad)")
    agree(trial, got, "expected", "per-sample gradient from vmap(grad)", gradient=True)
    if inputs:
        agree(
            trial, trial.run("rest", "grads[1:]", "vmap(grad)"), "due", "input gradient from vmap(grad)", gradient=True
        )


def check(trial: Trial) -> None:
    case, setup = trial.case, trial.setup
    batch = trial.op.batch(case) if trial.op.batch else None
    assert batch is not None
    load_state(trial)
    backward = Backward.of(trial, trial.baseline("result", call_on(trial)))
    if not backward.incoming:
        raise Skipped("the result takes no gradient")
    out_dims = [batch.out[index] if isinstance(batch.out, tuple) else batch.out for index in backward.incoming]
    dims = dict(batch.dims) | dict(zip(backward.bind(), out_dims, strict=True))
    once = f"(lambda r: {weighted_result(backward, 'result', 'r')})({call_on(trial)})"
    names = ", ".join(dims)
    trial.do(f"def loss(module, {names}):\n    return {once}" + f" + {once} / 2" * setup["twice"], "loss")
    keys = [key for key, _ in trial.value("module").named_parameters() if variable(key) in case.tensors]
    trial.run("parameters", f"{{key: module.get_parameter(key) for key in {keys}}}", "setting up")
    samples = ", ".join(f"{name}.split(1, {dim})" for name, dim in dims.items())
    each = f"[torch.autograd.grad(loss(module, *one), list(parameters.values()), materialize_grads=True) for one in zip({samples})]"
    trial.baseline("expected", f"[torch.stack(grads) for grads in zip(*{each})]", "backward")
    if inputs := ", ".join(setup["grad"]):
        total = f"sum(loss(module, *one) for one in zip({samples}))"
        trial.baseline("due", f"torch.autograd.grad({total}, [{inputs}], materialize_grads=True)", "backward")
    first, dim = next(iter(batch.dims.items()))
    if setup["how"] == "ExpandedWeights":
        try:
            return _expanded_weights(trial, list(dims), case.tensors[first].shape[dim], dim == 0)
        except Skipped:
            # A clear refusal is right, and leaves the case to vmap.
            if not _can_map(case, batch):
                raise
    return _vmap_grad(trial, dims)


LAW = Law(
    "per_sample", check, applies, prepare, dtypes=(float32, float64), style=lambda style: style.calm.small, cost=4
)
