"""The kinds of check that the peer's inputs go through. Each gives the forms of a call whose results are compared."""

import copy
import io
import itertools
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.utils._per_sample_grad import call_for_per_sample_grads
from torch.testing._internal.common_utils import noncontiguous_like
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_map_only, tree_unflatten

from torch_strategies.catalog import catalog
from torch_strategies.torch_private import WRAPPER_SUBCLASS

SUBCLASS: dict[str, Any] = {"torch": torch}
exec(WRAPPER_SUBCLASS, SUBCLASS)


@dataclass
class Sample:
    """One input of an OpInfo, or of a ModuleInfo if it has `init`."""

    info: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]
    init: Any = None
    dtype: torch.dtype | None = None
    training: bool = True
    stand_ins: dict[Any, Any] = field(default_factory=dict)

    def fresh(self, stand_ins: dict[Any, Any]) -> "Sample":
        args, kwargs = tree_map_only(Tensor, _copy, (self.args, self.kwargs))
        return replace(self, args=args, kwargs=kwargs, stand_ins=stand_ins)

    @property
    def tensors(self) -> list[Tensor]:
        return _tensors((self.args, self.kwargs))

    def changed(self, change: Callable[[Tensor], Any], places: Sequence[int] | None = None) -> "Sample":
        """With `change` applied to the tensors at `places`, or to all."""
        leaves, tree = tree_flatten((self.args, self.kwargs))
        indices = [index for index, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
        for index in indices if places is None else [indices[place] for place in places]:
            leaves[index] = change(leaves[index])
        args, kwargs = tree_unflatten(leaves, tree)
        return replace(self, args=args, kwargs=kwargs)

    def module(self, **more: Any) -> Any:
        module = self.info.module_cls(*self.init.args, **self.init.kwargs | more)
        return (module if more else module.to(self.dtype)).train(self.training)

    def call(self, function: Any = None, **more: Any) -> Any:
        function = function or (self.module() if self.init else self.info.op)
        # An OpInfo holds the callables that torch had when it was imported.
        return self.stand_ins.get(function, function)(*self.args, **self.kwargs | more)


Form = Callable[[Sample], Any]


def _copy(tensor: Tensor) -> Tensor:
    if tensor.layout != torch.strided:
        return tensor.detach().clone()
    copied = tensor.new_empty(0).set_(
        tensor.untyped_storage().clone(), tensor.storage_offset(), tensor.shape, tensor.stride()
    )
    return copied.conj() if tensor.is_conj() else copied


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if torch.is_tensor(leaf)]


def _inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _subsets(sample: Sample, wanted: Callable[[Tensor], bool] = lambda tensor: True) -> list[tuple[int, ...]]:
    """The places of all the wanted tensors together, and of each of the first few alone."""
    places = tuple(index for index, tensor in enumerate(sample.tensors) if wanted(tensor))
    return list(dict.fromkeys([places, *((place,) for place in places[:6])]))


def _channels_last(tensor: Tensor) -> Tensor:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.contiguous(memory_format=formats[tensor.ndim]) if tensor.ndim in formats else tensor


def _transposed(tensor: Tensor) -> Tensor:
    return tensor.mT.contiguous().mT if tensor.ndim > 1 else tensor


def _conjugated(tensor: Tensor) -> Tensor:
    return tensor.conj().resolve_conj().conj()


def _negated(tensor: Tensor) -> Tensor:
    return torch._neg_view(-tensor) if _inexact(tensor) else tensor


# The first three are what PyTorch's tests do to any op's inputs.
LAYOUTS = (noncontiguous_like, _conjugated, _negated, _channels_last, _transposed)


def _backward(sample: Sample, places: Sequence[int], function: Any = None, order: int = 1, gapped: bool = False) -> Any:
    sample = sample.changed(Tensor.requires_grad_, places)
    module = sample.module() if sample.init else None
    inputs = [sample.tensors[place] for place in places] + (list(module.parameters()) if module else [])
    results = [sample.call(function or module)]
    for _ in range(order):
        outputs = [tensor for tensor in _tensors(results[-1]) if tensor.requires_grad]
        incoming = [torch.randn(t.shape, dtype=t.dtype) for t in outputs]
        incoming = list(map(noncontiguous_like, incoming)) if gapped else incoming
        results.append(torch.autograd.grad(outputs, inputs, incoming, create_graph=order > 1, materialize_grads=True))
    return results


def _differentiable(sample: Sample) -> list[tuple[int, ...]]:
    return [places for places in _subsets(sample, _inexact) if places or sample.init]


def plain(sample: Sample) -> Iterator[Form]:
    yield Sample.call


def with_gradients(sample: Sample) -> Iterator[Form]:
    yield Sample.call
    for places in _differentiable(sample)[:1]:
        yield partial(_backward, places=places)


def variants(sample: Sample) -> Iterator[Form]:
    info = sample.info
    aliases = [function for alias in info.aliases for function in (alias.op, alias.method_variant)]
    functions = [info.op, info.method_variant, info.operator_variant, *aliases]
    for function in filter(None, functions):
        yield partial(Sample.call, function=function)
        for places in _differentiable(sample)[:1]:
            yield partial(_backward, places=places, function=function)
    # Not every OpInfo names its operator, and none reflects it.
    entry = catalog().get(f"torch.{info.name}")
    if entry and entry.operator and entry.operator.count("{}") == len(sample.args) == 2:
        operator = eval(f"lambda a, b: {entry.operator.format('a', 'b')}")
        yield from (lambda s: operator(*s.args), lambda s: operator(*reversed(s.args)))


def out(sample: Sample) -> Iterator[Form]:
    def into(s: Sample, change: Callable[[Tensor], Tensor]) -> Any:
        target = tree_map_only(Tensor, lambda t: change(torch.ones_like(t).contiguous()), s.call())
        return s.call(out=tuple(target) if isinstance(target, tuple) else target), target

    wider = lambda t: t.to(torch.promote_types(t.dtype, torch.float64))  # noqa: E731
    for change in (Tensor.clone, noncontiguous_like, _transposed, lambda t: t.new_empty(0), wider, Tensor.long):
        yield partial(into, change=change)


def inplace(sample: Sample) -> Iterator[Form]:
    def in_place(s: Sample, change: Callable[[Tensor], Tensor], function: Any, grad: bool) -> Any:
        s = s.changed(change, [0])
        leaves = [tensor.requires_grad_() for tensor in s.tensors if grad and _inexact(tensor)]
        s = s.changed(Tensor.clone, [0]) if grad else s
        result = s.call(s.module(inplace=True) if s.init else function)
        gradients = torch.autograd.grad(result, leaves, torch.randn_like(result), allow_unused=True) if grad else ()
        return result, s.tensors, result is s.args[0], s.tensors[0]._version > 0, gradients

    functions = [True] if sample.init else [sample.info.inplace_variant, sample.info.inplace_operator_variant]
    for function in filter(None, functions):
        for change, grad in ((Tensor.detach, False), (noncontiguous_like, False), (Tensor.detach, True)):
            yield partial(in_place, change=change, function=function, grad=grad)


def purity(sample: Sample) -> Iterator[Form]:
    def after(s: Sample) -> Any:
        result = s.call()
        return result, s.call(), s.tensors, [torch._C._is_alias_of(a, b) for a in _tensors(result) for b in s.tensors]

    yield after


def layout(sample: Sample) -> Iterator[Form]:
    for form in with_gradients(sample):
        yield form
        for change in LAYOUTS:
            yield lambda s, form=form, change=change: form(s.changed(change))
    if sample.init:
        yield lambda s: s.changed(_channels_last).call(s.module().to(memory_format=torch.channels_last))
    for places in _differentiable(sample)[:1]:
        yield partial(_backward, places=places, gapped=True)


def scalars(sample: Sample) -> Iterator[Form]:
    yield Sample.call
    for place, tensor in enumerate(sample.tensors):
        if not tensor.ndim:
            yield lambda s, place=place: s.changed(Tensor.item, [place]).call()


def gradient(sample: Sample) -> Iterator[Form]:
    for places, gapped in itertools.product(_differentiable(sample), (False, True)):
        yield partial(_backward, places=places, gapped=gapped)


def _dual(tensor: Tensor) -> Tensor:
    return forward_ad.make_dual(tensor, torch.randn_like(tensor))


def _with_tangents(sample: Sample, places: Sequence[int], form: Form) -> Any:
    with forward_ad.dual_level():
        return tree_map_only(Tensor, lambda t: tuple(forward_ad.unpack_dual(t)), form(sample.changed(_dual, places)))


def forward(sample: Sample) -> Iterator[Form]:
    for places in _differentiable(sample):
        yield partial(_with_tangents, places=places, form=Sample.call)


def second_order(sample: Sample) -> Iterator[Form]:
    for places in _differentiable(sample):
        yield partial(_backward, places=places, order=2)
        yield partial(_with_tangents, places=places, form=partial(_backward, places=places))


def subclass(sample: Sample) -> Iterator[Form]:
    def wrapped(s: Sample, places: Sequence[int], form: Form) -> Any:
        result = form(s.changed(SUBCLASS["Wrapped"], places))
        return SUBCLASS["unwrap"](result), [type(tensor) for tensor in _tensors(result)]

    for places, form in itertools.product(_subsets(sample), with_gradients(sample)):
        yield partial(wrapped, places=places, form=form)


def vmap(sample: Sample) -> Iterator[Form]:
    def mapped(s: Sample, places: Sequence[int], dim: int) -> Any:
        def one(*tensors: Tensor) -> Any:
            given = iter(tensors)
            return s.changed(lambda _: next(given), places).call(function)

        function, chosen = s.module() if s.init else None, [s.tensors[place] for place in places]
        batches = [torch.stack([t, t.roll(1) if t.ndim else t], dim) for t in chosen]
        return torch.vmap(one, dim)(*batches)

    for places, dim in itertools.product(_subsets(sample), (0, -1)):
        yield partial(mapped, places=places, dim=dim)


def fake(sample: Sample) -> Iterator[Form]:
    def metadata(result: Any) -> Any:
        return [(t.dtype, [(n, t.stride(d) * (n > 1)) for d, n in enumerate(t.shape)]) for t in _tensors(result)]

    def faked(s: Sample, change: Callable[[Tensor], Tensor]) -> Any:
        s = s.changed(change)
        with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True) as mode:
            return metadata(s.changed(mode.from_tensor).call())

    yield lambda s: metadata(s.changed(lambda t: t.to("meta")).call(s.module().to("meta") if s.init else None))
    for change in (Tensor.detach, noncontiguous_like, _transposed):
        yield partial(faked, change=change)


def foreach(sample: Sample) -> Iterator[Form]:
    yield from with_gradients(sample)
    yield lambda s: (s.call(s.info.inplace_variant), s.tensors)


def serialization(sample: Sample) -> Iterator[Form]:
    def saved(module: Any) -> Any:
        torch.save(module, file := io.BytesIO())
        return torch.load(io.BytesIO(file.getvalue()), weights_only=False)

    def reloaded(s: Sample) -> Any:
        (module := s.module()).load_state_dict(s.module().state_dict())
        return s.call(module), repr(module)

    for trip in (copy.deepcopy, saved, lambda module: pickle.loads(pickle.dumps(module))):
        yield lambda s, trip=trip: s.call(trip(s.module()))
    yield reloaded


def transfer(sample: Sample) -> Iterator[Form]:
    def placed(module: Any) -> Any:
        return [(t.dtype, t.device) for t in (*module.parameters(), *module.buffers())]

    yield lambda s: placed(s.module(dtype=s.dtype))
    yield lambda s: placed(s.module(device="meta"))
    yield lambda s: placed(s.module().to("meta").to_empty(device="cpu"))
    yield lambda s: (placed(module := s.module().double()), s.call(module.to(s.dtype)))


def modes(sample: Sample) -> Iterator[Form]:
    def under(s: Sample, mode: Any) -> Any:
        module = s.module()
        with mode():
            return s.call(module), list(module.buffers())

    for mode in (torch.enable_grad, torch.no_grad, torch.inference_mode):
        yield partial(under, mode=mode)


def per_sample(sample: Sample) -> Iterator[Form]:
    def expanded(s: Sample, calls: int) -> Any:
        module = s.module()
        results = [s.call(call_for_per_sample_grads(module)) for _ in range(calls)]
        sum((t * torch.randn_like(t)).sum() for t in _tensors(results)).backward()  # type: ignore[union-attr]
        return [getattr(parameter, "grad_sample", None) for parameter in module.parameters()]

    def mapped(s: Sample) -> Any:
        module = s.module()

        def loss(state: Any, one: Tensor) -> Tensor:
            result = torch.func.functional_call(module, state, (one[None], *s.args[1:]), s.kwargs)
            return _tensors(result)[0].square().sum()

        return torch.vmap(torch.func.grad(loss), (None, 0))(
            tree_map(Tensor.detach, dict(module.named_parameters())), s.args[0]
        )

    yield from (partial(expanded, calls=1), partial(expanded, calls=2), mapped)


CHECKS: dict[str, Callable[[Sample], Iterator[Form]]] = {
    "batch": with_gradients,
    "errors": plain,
    "reference": plain,
    "forward_ad": forward,
    **{
        check.__name__: check
        for check in (
            *(variants, out, inplace, purity, layout, scalars, gradient, second_order, subclass, vmap, fake, foreach),
            *(serialization, transfer, modes, per_sample),
        )
    },
}
