"""One-line bugs planted in kernels.py, each of which the same plain `check` must catch."""

import importlib.util
import sys
from pathlib import Path

import pytest
import test_kernels

pytestmark = pytest.mark.usefixtures("untimed_checks")

SOURCE = Path(__file__).with_name("kernels.py").read_text()
# name: (the check, the right text, the wrong text)
BUGS = {
    "attention drops the tail block": ("attention", "range(0, k.shape[-2], block)", "range(0, max(k.shape[-2] // block * block, min(k.shape[-2], 1)), block)"),
    "attention forgets to rescale the output": ("attention", "output * rescale +", "output +"),
    "attention forgets to rescale the total": ("attention", "total * rescale +", "total +"),
    "attention gives NaN for a masked row": ("attention", "total.masked_fill(total == 0, 1)", "total"),
    "attention gives NaN after a masked block": ("attention", "new_highest.masked_fill(new_highest == -torch.inf, 0)", "new_highest"),
    "attention starts its maximum at zero": ("attention", ", 1), -torch.inf)", ", 1), 0.0)"),
    "attention computes in half": ("attention", "q.dtype, _accumulator(q)", "q.dtype, q.dtype"),
    "attention scales by the value width": ("attention", "q.shape[-1] ** -0.5", "max(v.shape[-1], 1) ** -0.5"),
    "attention scales q in place": ("attention", "    highest = q.new_full", "    q.data.mul_(1 + 2**-20)\n    highest = q.new_full"),
    "attention assumes contiguous keys": ("attention", "k[..., keys, :].mT", "k.view(k.numel()).view(k.shape)[..., keys, :].mT"),
    "norm squares in half": ("rms_norm", "wide.square()", "x.square().to(wide.dtype)"),
    "norm adds eps outside the root": ("rms_norm", "torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)", "1 / (wide.square().mean(-1, keepdim=True).sqrt() + 1e-6)"),
    "norm ignores the weight's stride": ("rms_norm", "wide * scale * weight)", "wide * scale * weight.as_strided(weight.shape, (min(weight.stride(0), 1),)))"),
    "norm fails on an empty batch": ("rms_norm", "wide = x.to(_accumulator(x))", "wide = x.reshape(-1, x.shape[-1]).view(*x.shape[:-1], -1).to(_accumulator(x))"),
    "norm overwrites its input": ("rms_norm", "(wide * scale * weight)", "(wide.mul_(scale) * weight)"),
    "norm reads only 256 columns": ("rms_norm", "wide.square().mean", "wide[..., :256].square().mean"),
    "norm returns float32": ("rms_norm", "weight).to(x.dtype)", "weight)"),
    "norm backward ignores the gradient's strides": ("rms_norm", "weighted = grad * weight", "weighted = grad.as_strided(grad.shape, normed.contiguous().stride()) * weight"),
    "norm backward drops a term": ("rms_norm", "(weighted - normed * (weighted * normed).mean(-1, keepdim=True))", "weighted"),
    "norm backward sums one batch dim only": ("rms_norm", "(grad * normed).sum_to_size", "(grad * normed)[(slice(1),) * max(x.ndim - 2, 0)].sum_to_size"),
    "max gives both operands the gradient at ties": ("smooth_max", "(a < b)", "(a <= b)"),
    "max gives neither operand the gradient at ties": ("smooth_max", "(a >= b)", "(a > b)"),
    "max averages the gradient under broadcasting": ("smooth_max", "grad_b.sum_to_size(b.shape)", "grad_b.sum_to_size(b.shape) * b.numel() / max(grad.numel(), 1)"),
    "softplus overflows": ("smooth_max", "larger.clamp(min=0) + torch.log1p(torch.exp(-larger.abs()))", "torch.log1p(torch.exp(larger))"),
    "softplus overflows in backward": ("smooth_max", "torch.sigmoid(torch.maximum(a, b))", "(e := torch.maximum(a, b).exp()) / (1 + e)"),
    "fake strides are wrong": ("smooth_max", "result.to(a.dtype).contiguous()", "result.to(a.dtype)"),
    "fake shape ignores broadcasting": ("smooth_max", "torch.broadcast_shapes(a.shape, b.shape)", "a.shape"),
    "loss overflows": ("cross_entropy", "wide - wide.amax(-1, keepdim=True).detach()", "wide"),
    "loss drops the last chunk": ("cross_entropy", "shifted.split(chunk, -1)", "shifted.split(chunk, -1)[: max(shifted.shape[-1] // chunk, 1)]"),
    "loss counts ignored rows": ("cross_entropy", "target == -100", "target == -1"),
    "loss multiplies by its mask": ("cross_entropy", "torch.where(target == -100, 0, total.log() - picked)", "(target != -100) * (total.log() - picked)"),
    "pool accumulates in half": ("gated_pool", "dtype=_accumulator(x))", "dtype=x.dtype)"),
    "pool detaches the gate": ("gated_pool", "torch.sigmoid(gate)", "torch.sigmoid(gate.detach())"),
}  # fmt: skip


def planted(name, folder):
    _, right, wrong = BUGS[name]
    assert SOURCE.count(right) == 1
    path = folder / f"planted_{list(BUGS).index(name)}.py"
    path.write_text(SOURCE.replace(right, wrong))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("name", BUGS)
def test_check_catches(name, tmp_path):
    kernels = planted(name, tmp_path)
    with pytest.raises(AssertionError, match=r"fails the \w+ property"):
        getattr(test_kernels, f"check_{BUGS[name][0]}")(kernels)
