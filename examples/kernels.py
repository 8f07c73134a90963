"""Kernels as people write them, each with the plain definition that it must match."""

import torch
import torch.nn.functional as F


def _accumulator(x):
    return torch.promote_types(x.dtype, torch.float32)


def blocked_attention(q, k, v, bias, block=16):
    """Attention with an online softmax over blocks of keys. A row whose keys are all masked gives zeros."""
    dtype, wide = q.dtype, _accumulator(q)
    q, k, v, bias = (x.to(wide) for x in (q, k, v, bias))
    highest = q.new_full((*q.shape[:-1], 1), -torch.inf)
    total = q.new_zeros((*q.shape[:-1], 1))
    output = q.new_zeros((*q.shape[:-1], v.shape[-1]))
    for start in range(0, k.shape[-2], block):
        keys = slice(start, start + block)
        scores = q @ k[..., keys, :].mT * q.shape[-1] ** -0.5 + bias[..., keys]
        new_highest = torch.maximum(highest, scores.amax(-1, keepdim=True)).detach()
        shift = new_highest.masked_fill(new_highest == -torch.inf, 0)
        weights, rescale = (scores - shift).exp(), (highest - shift).exp()
        total = total * rescale + weights.sum(-1, keepdim=True)
        output = output * rescale + weights @ v[..., keys, :]
        highest = new_highest
    return (output / total.masked_fill(total == 0, 1)).to(dtype)


def attention_reference(q, k, v, bias):
    return F.scaled_dot_product_attention(q, k, v, attn_mask=bias)


class FusedRMSNorm(torch.autograd.Function):
    """RMS norm that saves one number for each row, and has its own backward."""

    @staticmethod
    def forward(ctx, x, weight):
        wide = x.to(_accumulator(x))
        scale = torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)
        ctx.save_for_backward(x, weight, scale)
        return (wide * scale * weight).to(x.dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad):
        x, weight, scale = ctx.saved_tensors
        normed, grad = x * scale, grad.to(scale.dtype)
        weighted = grad * weight
        grad_x = scale * (weighted - normed * (weighted * normed).mean(-1, keepdim=True))
        grad_weight = (grad * normed).sum_to_size(weight.shape)
        return grad_x.to(x.dtype), grad_weight.to(weight.dtype)


def rms_norm_reference(x, weight):
    return F.rms_norm(x, weight.shape, weight, 1e-6)


@torch.library.custom_op(f"{__name__.replace('.', '_')}::smooth_max", mutates_args=())
def smooth_max(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """softplus(max(a, b)), with broadcasting."""
    larger = torch.maximum(a, b).to(_accumulator(a))
    result = larger.clamp(min=0) + torch.log1p(torch.exp(-larger.abs()))
    return result.to(a.dtype).contiguous()


@smooth_max.register_fake
def _(a, b):
    return a.new_empty(torch.broadcast_shapes(a.shape, b.shape))


def _save_inputs(ctx, inputs, output):
    ctx.save_for_backward(*inputs)


def _smooth_max_backward(ctx, grad):
    a, b = ctx.saved_tensors
    slope = grad * torch.sigmoid(torch.maximum(a, b))
    grad_a = slope * (a >= b)
    grad_b = slope * (a < b)
    return grad_a.sum_to_size(a.shape), grad_b.sum_to_size(b.shape)


smooth_max.register_autograd(_smooth_max_backward, setup_context=_save_inputs)


def smooth_max_reference(a, b):
    return F.softplus(torch.maximum(a, b), threshold=40)


def chunked_cross_entropy(logits, target, chunk=32):
    """The summed cross entropy, a chunk of classes at a time. Rows whose target is -100 are left out."""
    wide = logits.to(_accumulator(logits))
    shifted = wide - wide.amax(-1, keepdim=True).detach()
    total = shifted.new_zeros(len(logits))
    for part in shifted.split(chunk, -1):
        total = total + part.exp().sum(-1)
    picked = shifted.gather(-1, target.clamp(min=0)[:, None])[:, 0]
    losses = torch.where(target == -100, 0, total.log() - picked)
    return losses.sum().to(logits.dtype)


def cross_entropy_reference(logits, target):
    return F.cross_entropy(logits, target, reduction="sum")


class GatedPool(torch.nn.Module):
    """A gated projection, summed over the sequence one step at a time."""

    def __init__(self, width=8):
        super().__init__()
        self.project = torch.nn.Linear(width, 2 * width)

    def forward(self, x):
        value, gate = self.project(x).chunk(2, -1)
        gated = value * torch.sigmoid(gate)
        pooled = gated.new_zeros((len(x), gated.shape[-1]), dtype=_accumulator(x))
        for step in gated.split(1, 1):
            pooled = pooled + step.sum(1)
        return pooled.to(x.dtype)


class GatedPoolReference(GatedPool):
    def forward(self, x):
        return F.glu(self.project(x)).sum(1)
