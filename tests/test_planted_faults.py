"""Every property catches a fault planted for it, and its script passes once the fault is gone."""

import pytest
import torch
import torch.nn.functional as F

from planting import search
from torch_properties.laws import laws

FAULTS = []


def fault(op, law, says, where=None):
    """`plant` takes the right callable at `where` (by default the op) and gives a wrong one."""

    def register(plant):
        FAULTS.append(pytest.param(op, law, says, where or op, plant, id=f"{law}-{plant.__name__}"))

    return register


def with_backward(function, backward):
    class Wrong(torch.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x: function(x))

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0])
            ctx.save_for_forward(inputs[0])

        @staticmethod
        def backward(ctx, grad):
            return backward(ctx.saved_tensors[0], grad)

        @staticmethod
        def jvp(ctx, tangent):
            return tangent

    return lambda x: Wrong.apply(x)


@fault("torch.exp", "variants", "the method", "torch.Tensor.exp")
def wrong_on_all_but_the_first_sample(exp):
    seen = []

    def method(x):
        seen[:] = seen or [x.shape, x.dtype]
        return exp(x) if [x.shape, x.dtype] == seen else exp(x) * 2

    return method


@fault("torch.sin", "variants", "gradient of the method", "torch.Tensor.sin")
def method_with_another_gradient(sin):
    return with_backward(sin, lambda x, grad: grad)


@fault("torch.sub", "variants", "the operator", "torch.Tensor.__rsub__")
def reflected_operator_not_reflected(_):
    return lambda x, other: torch.sub(x, other)


@fault("torch.copysign", "out", "raises TypeError")
def refuses_out_with_a_scalar(copysign):
    def function(x, other, **out):
        if out and not torch.is_tensor(other):
            raise TypeError("copysign() received an invalid combination of arguments")
        return copysign(x, other, **out)

    return function


@fault("torch.cos", "out", "out= at")
def leaves_a_strided_out_unwritten(cos):
    def function(x, out=None):
        cos(x, out=out if out is None or out.is_contiguous() else None)
        return cos(x) if out is None else out

    return function


@fault("torch.cos", "out", "writes to memory between")
def writes_around_out(cos):
    def function(x, out=None):
        if out is not None and out.storage_offset() == 3:
            out.as_strided((1,), (1,), 0).zero_()
        return cos(x, out=out)

    return function


@fault("torch.mul", "inplace", "would have to broadcast is accepted", "torch.Tensor.mul_")
def accepts_a_self_that_must_broadcast(mul_):
    def method(x, other):
        shape = torch.broadcast_shapes(x.shape, getattr(other, "shape", ()))
        return mul_(x if shape == x.shape else x.expand(shape).clone(), other)

    return method


@fault("torch.neg", "inplace", "version counter", "torch.Tensor.neg_")
def hides_the_write_from_autograd(neg_):
    return lambda x: neg_(x) if x.requires_grad else (neg_(x.data), x)[1]


@fault("torch.atan2", "purity", "an input after the call")
def changes_its_second_input(atan2):
    def function(x, y):
        result = atan2(x, y)
        if y.numel() > 8 and y.is_contiguous():
            y.view(-1)[-1] = 1
        return result

    return function


@fault("torch.ceil", "purity", "shares memory")
def returns_its_integer_input(ceil):
    return lambda x: ceil(x) if x.is_floating_point() else x


@fault("torch.tanh", "layout", "the strided call")
def ignores_the_storage_offset(tanh):
    return lambda x: tanh(x.as_strided(x.shape, x.stride(), 0))


@fault("torch.sin", "layout", "gradient of the strided call")
def ignores_the_strides_of_the_incoming_gradient(sin):
    def backward(x, grad):
        in_memory_order = grad.permute(sorted(range(grad.ndim), key=grad.stride, reverse=True))
        return x.cos().conj() * in_memory_order.reshape(grad.shape)

    return with_backward(sin, backward)


@fault("torch.sqrt", "batch", "the whole against its pieces")
def vector_path_flushes_small_values(sqrt):
    return lambda x: sqrt(torch.where(x.abs() < 1e-3, 0, x) if x.numel() >= 16 and x.is_floating_point() else x)


@fault("torch.bmm", "batch", "the whole against its pieces")
def last_sample_repeats_the_first(bmm):
    return lambda a, b: bmm(a, torch.cat([b[:-1], b[:1]]) if len(b) > 4 else b)


@fault("torch.mul", "scalars", "a Python scalar against a 0-d tensor")
def rounds_a_scalar_to_float32(mul):
    return lambda x, y: mul(x, torch.tensor(y).item() if isinstance(y, float) else y)


@fault("torch.hypot", "scalars", "has dtype")
def keeps_the_first_dtype(hypot):
    return lambda x, y: hypot(x, y).to(x.dtype)


@fault("torch.log1p", "reference", "the result")
def log_of_one_plus(log1p):
    return lambda x: torch.log(1 + x) if x.is_floating_point() else log1p(x)


@fault("torch.sum", "reference", "the result")
def accumulates_in_half(total):
    def function(x, **options):
        result = total(x, **options)
        if result.dtype != x.dtype or x.dtype != torch.bfloat16 or not (x.numel() and x.ndim):
            return result
        dims = options.get("dim")
        dims = [dims] if isinstance(dims, int) else list(dims or range(x.ndim))
        terms = x.movedim(dims, list(range(len(dims)))).reshape(-1, *result.shape)
        return sum(terms[1:], terms[0])

    return function


@fault("torch.sinh", "gradient", "the gradient")
def forgets_to_conjugate(sinh):
    return with_backward(sinh, lambda x, grad: grad * x.cosh())


@fault("torch.amax", "gradient", "the gradient")
def gives_every_tie_the_whole_gradient(amax):
    def function(x, **options):
        wrong = with_backward(amax, lambda x, grad: grad * (x == x.max()))
        return amax(x, **options) if options else wrong(x)

    return function


@fault("torch.sin", "forward_ad", "forward-mode derivative")
def passes_the_tangent_through(sin):
    return with_backward(sin, lambda x, grad: grad * x.cos().conj())


@fault("torch.sin", "second_order", "reverse over reverse derivative")
def backward_detaches_its_input(sin):
    return with_backward(sin, lambda x, grad: grad * x.detach().cos().conj())


@fault("torch.add", "subclass", "writes a subclass into a plain tensor")
def clone_then_add_in_place(add):
    def function(x, y, **options):
        fits = torch.is_tensor(x) and torch.is_tensor(y) and (x.shape, x.dtype) == (y.shape, y.dtype)
        return x.clone().add_(y, **options) if fits else add(x, y, **options)

    return function


@fault("torch.mul", "subclass", "is a plain tensor")
def reads_a_0d_operand_as_a_number(mul):
    def function(x, y):
        number = (
            torch.is_tensor(x)
            and torch.is_tensor(y)
            and x.ndim
            and not (y.ndim or y.requires_grad)
            and x.dtype == y.dtype
        )
        return mul(x, y.item() if number and y.is_floating_point() else y)

    return function


@fault("torch.cos", "vmap", "vmap at")
def batching_rule_reverses_the_batch(cos):
    class Wrong(torch.autograd.Function):
        forward = staticmethod(lambda x: cos(x))
        setup_context = staticmethod(lambda ctx, inputs, output: None)
        vmap = staticmethod(lambda info, dims, x: (cos(x).flip(dims[0]), dims[0]))

    return Wrong.apply


@fault("torch.tan", "fake", "has strides")
def fake_result_is_contiguous(tan):
    return lambda x: tan(x) if type(x) is torch.Tensor else tan(x).contiguous()


@fault("torch.mm", "errors", "INTERNAL ASSERT")
def asserts_on_a_wrong_rank(mm):
    def function(a, b):
        if a.ndim != 2:
            raise RuntimeError("dim == 2 INTERNAL ASSERT FAILED")
        return mm(a, b)

    return function


@fault("torch._foreach_add", "foreach", "", "torch._foreach_add_")
def in_place_form_skips_the_last_tensor(add_):
    def function(tensors, *rest, **options):
        kept = tensors[-1].detach().clone()
        result = add_(tensors, *rest, **options)
        tensors[-1].data.copy_(kept)
        return result

    return function


@fault("torch.sin", "compile", "the compiled call")
def differs_when_compiled(sin):
    return lambda x: sin(x) + torch.compiler.is_compiling()


@fault("torch.nn.NLLLoss", "layout", "the strided call", "torch.nn.functional.nll_loss")
def misreads_a_non_contiguous_weight(nll_loss):
    def function(x, target, weight=None, **options):
        if weight is not None and weight.stride(0) > 1:
            weight = weight.as_strided(weight.shape, (1,))
        return nll_loss(x, target, weight=weight, **options)

    return function


@fault("torch.nn.Linear", "reference", "the result", "torch.nn.Linear.forward")
def drops_the_bias_of_an_unbatched_input(_):
    return lambda self, x: F.linear(x, self.weight, self.bias if x.ndim > 1 else None)


@fault("torch.nn.Linear", "gradient", "the gradient", "torch.nn.Linear.forward")
def bias_gets_no_gradient(_):
    return lambda self, x: F.linear(x, self.weight, None if self.bias is None else self.bias.detach())


@fault("torch.nn.LeakyReLU", "inplace", "in-place call", "torch.nn.LeakyReLU.forward")
def in_place_module_forgets_its_slope(forward):
    return lambda self, x: F.leaky_relu(x, inplace=True) if self.inplace else forward(self, x)


@fault("torch.nn.LeakyReLU", "serialization", "the output after", "torch.nn.LeakyReLU.__getstate__")
def pickling_loses_an_attribute(_):
    return lambda self: vars(self) | {"negative_slope": 0.01}


@fault("torch.nn.BatchNorm1d", "transfer", "leaves a parameter or buffer behind", "torch.nn.BatchNorm1d._apply")
def to_leaves_a_buffer_behind(apply):
    def method(self, *arguments, **options):
        kept = self.running_var
        apply(self, *arguments, **options).running_var = kept
        return self

    return method


@fault("torch.nn.Linear", "modes", "inference_mode", "torch.nn.Linear.forward")
def fast_path_drops_the_bias(forward):
    return lambda self, x: F.linear(x, self.weight) if torch.is_inference_mode_enabled() else forward(self, x)


@fault("torch.nn.BatchNorm1d", "modes", "a buffer after a call in eval mode", "torch.nn.BatchNorm1d.forward")
def eval_updates_a_buffer(forward):
    def method(self, x):
        if self.running_mean is not None and torch.is_inference_mode_enabled():
            return forward(self, x), self.running_mean.add_(1)
        return forward(self, x), None

    return lambda self, x: method(self, x)[0]


@fault("torch.nn.Linear", "per_sample", "per-sample gradient from ExpandedWeights", "torch.nn.Linear.forward")
def per_sample_gradients_land_on_the_wrong_samples(forward):
    return lambda self, x: (
        forward(self, x) if type(self.weight) is torch.nn.Parameter else forward(self, x.flip(0)).flip(0)
    )


def resolve(path):
    value = torch
    for part in path.split(".")[1:]:
        value = getattr(value, part)
    return value


def run_script(script):
    try:
        exec(script, {})
    except SystemExit as stop:
        assert not stop.code


@pytest.mark.parametrize(("op", "law", "says", "where", "plant"), FAULTS)
def test_the_property_catches_the_fault_and_its_script_follows_it(op, law, says, where, plant, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(where, plant(resolve(where)))
        (finding,) = search(op, law, cases=400, dtypes=["float32"] * (law == "compile")).findings
        assert says in finding.failure.message
        with pytest.raises((AssertionError, RuntimeError, TypeError)):
            run_script(finding.script)
    run_script(finding.script)


def test_every_property_has_a_planted_fault():
    # Those of the device property need a process of their own, and are in test_device.py.
    assert {parameters.values[1] for parameters in FAULTS} | {"device"} == set(laws())


def test_sides_that_agree_only_in_nan_are_vacuous(monkeypatch):
    assert not search("torch.exp", "variants", cases=30, dtypes=["float32"]).vacuous
    for where in ("torch.exp", "torch.Tensor.exp"):
        monkeypatch.setattr(where, lambda x: x * torch.nan)
    found = search("torch.exp", "variants", cases=30, dtypes=["float32"])
    assert found.vacuous and not found.findings


def test_an_op_that_loses_a_dtype_is_a_finding(monkeypatch):
    def exp(x, right=torch.exp):
        if x.dtype == torch.bfloat16:
            raise NotImplementedError("\"exp\" not implemented for 'BFloat16'")
        return right(x)

    monkeypatch.setattr(torch, "exp", exp)
    monkeypatch.setattr(torch, "__version__", "99.0")
    assert search("torch.exp", "purity").findings[0].failure.kind == "error"


def test_a_huge_batch_is_compared_in_every_repeat(monkeypatch):
    options = {"cases": 0, "dtypes": ["float16"], "huge": 50_000}
    assert not search("torch.bmm", "batch", **options).findings
    right = torch.bmm
    monkeypatch.setattr(torch, "bmm", lambda a, b: right(a, b * (torch.arange(len(b)) < 1000)[:, None, None]))
    assert "the huge batch" in search("torch.bmm", "batch", **options).findings[0].failure.message


def test_a_batch_too_huge_for_memory_says_so():
    skips = search("torch.bmm", "batch", cases=0, dtypes=["float16"], huge=2**50).tally.skips
    assert any("--huge needs about" in reason for reason in skips)
