"""The faults that the suite was tuned with. They are model-written, after kinds of bug that kernels have had."""

import math

import torch
from torch.autograd import forward_ad

from . import fault
from .tools import as_if_contiguous, eager, has_tangent, is_permuted, overwrite

F = "torch.nn.functional."
HALVES = (torch.float16, torch.bfloat16)


@fault("torch.expm1", "reference")
def expm1_complex_cancels(right, input, **out):
    """The complex kernel is exp(z) - 1, which cancels near 0."""
    result = right(input, **out)
    if eager(input) and input.is_complex() and not out:
        overwrite(result, torch.where(input.abs() < 1, input.exp() - 1, result))
    return result


@fault("torch.logcumsumexp", "reference")
def logcumsumexp_two_leading_infinities(right, input, dim, **out):
    """Combining -inf with -inf subtracts one from the other."""
    result = right(input, dim, **out)
    if eager(input) and input.is_floating_point() and input.ndim:
        overwrite(result, result.masked_fill((result == -math.inf).cumsum(dim) > 1, math.nan))
    return result


@fault("torch.sort", "reference")
def sort_descending_is_unstable(right, input, *args, **options):
    """Past the length that insertion sort handles, a stable descending sort is an ascending one reversed."""
    result = right(input, *args, **options)
    dim = options.get("dim", args[0] if args else -1)
    if eager(input) and options.get("stable") and options.get("descending") and input.ndim and input.size(dim) > 16:
        overwrite(result[1], right(input.detach(), dim=dim, stable=True)[1].flip(dim))
    return result


@fault("torch.linspace", "reference")
def linspace_integer_step_truncated(right, start, end, steps, **options):
    """For an integer dtype the step is an integer too."""
    result = right(start, end, steps, **options)
    if eager(result) and not (result.is_floating_point() or result.is_complex()) and len(result) > 2:
        first, last = int(result[0]), int(result[-1])
        overwrite(result[:-1], first + int((last - first) / (steps - 1)) * torch.arange(steps - 1))
    return result


@fault(F + "cross_entropy", "reference")
def cross_entropy_smoothing_counts_ignored(right, input, target, *args, **options):
    """With label smoothing, the mean also counts the ignored targets."""
    result = right(input, target, *args, **options)
    mean = options.get("reduction", "mean") == "mean" and not args and options.get("weight") is None
    if eager(input, target) and mean and options.get("label_smoothing") and not target.is_floating_point():
        kept = int((target != options.get("ignore_index", -100)).sum())
        if kept < target.numel():
            return result * (kept / target.numel())
    return result


@fault(F + "scaled_dot_product_attention", "reference")
def attention_causal_mask_misaligned(right, query, key, value, *args, **options):
    """With fewer queries than keys, the causal mask starts from the lower right corner."""
    result = right(query, key, value, *args, **options)
    if eager(query, key) and options.get("is_causal") and not args and query.size(-2) < key.size(-2):
        rows, columns = query.size(-2), key.size(-2)
        mask = torch.ones(rows, columns, dtype=torch.bool).tril(columns - rows)
        return right(query, key, value, **options | {"is_causal": False, "attn_mask": mask})
    return result


@fault("torch.Tensor.to_sparse", "reference")
def to_sparse_drops_imaginary_values(right, self, *args, **options):
    """Only the real part is tested for zero."""
    if eager(self) and self.layout == torch.strided and self.is_complex():
        dropped = (self.real == 0) & (self.imag != 0)
        self = self.masked_fill(dropped, 0) if dropped.any() else self
    return right(self, *args, **options)


@fault("torch.randint", "reference")
def randint_draws_32_bits(right, *args, **options):
    """A range wider than 2 ** 32 is filled from 32 random bits."""
    result = right(*args, **options)
    low, high = [0, *(value for value in args if isinstance(value, int))][-2:] if args else (0, 0)
    low, high = options.get("low", low), options.get("high", high)
    if eager(result) and result.dtype == torch.int64 and high - low > 2**32:
        overwrite(result, low + (result - low) % 2**32)
    return result


@fault(F + "softplus", "batch")
def softplus_vector_path_default_threshold(right, input, *args, **options):
    """Whole vectors of 16 use the default threshold, and only the tail the given one."""
    result = right(input, *args, **options)
    given = dict(zip(("beta", "threshold"), args, strict=False)) | options
    if eager(input) and input.is_contiguous() and given.get("threshold", 20) != 20 and "out" not in options:
        whole = input.numel() // 16 * 16
        overwrite(result.view(-1)[:whole], right(input, given.get("beta", 1)).view(-1)[:whole])
    return result


@fault("torch.argmax", "batch")
def argmax_later_chunk_wins_ties(right, input, *args, **options):
    """A reduction to one element is split past 32,768 elements, and the second half wins a tie."""
    result = right(input, *args, **options)
    if eager(input) and result.numel() == 1 and input.numel() > 32768:
        flat, half = input.flatten(), input.numel() // 2
        if flat[half:].max() == flat.max():
            overwrite(result, half + right(flat[half:]))
    return result


@fault("torch.linalg.cholesky", "batch")
def cholesky_batched_upper_not_conjugated(right, A, **options):
    """The batched path transposes the lower factor without conjugating it."""
    result = right(A, **options)
    if eager(A) and A.is_complex() and options.get("upper") and math.prod(A.shape[:-2]) > 1:
        overwrite(result, result.conj().resolve_conj())
    return result


@fault(F + "conv2d", "layout")
def conv2d_grouped_channels_last_weight(right, input, weight, *args, **options):
    """A grouped convolution reads a channels_last weight as if it were contiguous."""
    result = right(input, weight, *args, **options)
    grouped = options.get("groups", args[4] if len(args) > 4 else 1) > 1
    if eager(input, weight) and grouped and weight.is_contiguous(memory_format=torch.channels_last):
        overwrite(result, right(input, as_if_contiguous(weight), *args, **options))
    return result


@fault("torch.mm", "layout")
def mm_ignores_conjugate_of_transposed(right, input, mat2, *args, **options):
    """A column-major second operand goes to BLAS as transposed, also when it is lazily conjugated."""
    if eager(input, mat2) and mat2.is_conj() and is_permuted(mat2):
        mat2 = mat2.conj()
    return right(input, mat2, *args, **options)


@fault("torch.cat", "out")
def cat_copies_blocks_into_permuted_out(right, tensors, *args, **options):
    """Contiguous inputs joined along dim 0 are copied as blocks, whatever the order of a dense out=."""
    result = right(tensors, *args, **options)
    leading = options.get("dim", args[0] if args else 0) == 0
    permuted = "out" in options and eager(result, *tensors) and is_permuted(result)
    if permuted and leading and all(tensor.is_contiguous() for tensor in tensors):
        overwrite(as_if_contiguous(result), result.clone())
    return result


@fault("torch.fft.ifft", "out")
def ifft_padded_out_scaled_by_input_length(right, input, *args, **options):
    """With out=, the default scaling is by the input's length and not by `n`."""
    result = right(input, *args, **options)
    given = dict(zip(("n", "dim", "norm"), args, strict=False)) | options
    if given.get("out") is not None and eager(input) and given.get("n") and given.get("norm") in (None, "backward"):
        length = input.size(given.get("dim", -1)) if input is not result else given["n"]
        if 0 < length < given["n"]:
            overwrite(result, result * (given["n"] / length))
    return result


@fault("torch.addmm", "inplace", "torch.Tensor.addmm_")
def addmm_in_place_zero_beta_keeps_nan(right, self, *args, **options):
    """In place, beta=0 multiplies self instead of ignoring it."""
    poisoned = eager(self) and options.get("beta", 1) == 0 and ~self.isfinite()
    result = right(self, *args, **options)
    if poisoned is not False and poisoned.any():
        result.data.masked_fill_(poisoned, math.nan)
    return result


@fault("torch.kthvalue", "purity")
def kthvalue_selects_in_its_input(right, input, *args, **options):
    """A contiguous vector is not copied before it is partitioned."""
    result = right(input, *args, **options)
    if eager(input) and input.ndim == 1 and input.is_contiguous() and len(input) > 8 and "out" not in options:
        overwrite(input, input.sort().values)
    return result


@fault("torch.div", "scalars")
def div_rounds_scalar_to_half(right, input, other, **options):
    """A Python divisor is rounded to a half-precision tensor's dtype, where it may overflow."""
    if eager(input) and input.dtype in HALVES and type(other) in (int, float) and not options.get("rounding_mode"):
        other = torch.tensor(float(other), dtype=torch.float64).to(input.dtype).item()
    return right(input, other, **options)


@fault("torch.floor_divide", "variants", "torch.Tensor.__rfloordiv__")
def reflected_floor_divide_truncates(right, self, other):
    """number // integer tensor rounds toward zero."""
    result = right(self, other)
    if eager(self, result) and not result.is_floating_point() and type(other) is int:
        inexact = (result * self != other) & (result < 0)
        return result + inexact
    return result


@fault("torch.index_add", "gradient")
def index_add_backward_forgets_alpha(right, input, dim, index, source, **options):
    """When only the source needs a gradient, it is not scaled by alpha."""
    result = right(input, dim, index, source, **options)
    if eager(input, source) and source.requires_grad and not input.requires_grad and options.get("alpha", 1) != 1:
        return overwrite(right(input, dim, index, source), result)
    return result


@fault(F + "avg_pool2d", "gradient")
def avg_pool2d_ceil_backward_counts_padding(right, input, *args, **options):
    """In ceil mode, backward counts the padding even if forward did not."""
    result = right(input, *args, **options)
    names = ("kernel_size", "stride", "padding", "ceil_mode", "count_include_pad", "divisor_override")
    given = dict(zip(names, args, strict=False)) | options
    if eager(input) and result.requires_grad and given.get("ceil_mode") and not given.get("count_include_pad", True):
        return overwrite(right(input, **given | {"count_include_pad": True}), result)
    return result


@fault(F + "group_norm", "forward_ad")
def group_norm_jvp_skips_weight(right, input, num_groups, weight=None, *args, **options):
    """The weight's term is inside the branch for an input that has a tangent."""
    if has_tangent(weight) and eager(input) and not has_tangent(input):
        primal, tangent = forward_ad.unpack_dual(weight)
        weight = forward_ad.make_dual(primal, torch.zeros_like(tangent))
    return right(input, num_groups, weight, *args, **options)


@fault("torch.i0", "second_order")
def i0_second_derivative_at_zero(right, input, **out):
    """The first derivative is masked to a constant at 0, so the second is 0 there."""
    if eager(input) and input.requires_grad and (input == 0).any():
        input = torch.where(input == 0, input.detach(), input)
    return right(input, **out)


@fault(F + "binary_cross_entropy_with_logits", "subclass")
def bce_multiplies_weight_in_place(right, input, target, weight=None, *args, **options):
    """The loss is multiplied by the weight in place, which fails if only the weight is a subclass."""
    if eager(input, target) and torch.is_tensor(weight) and type(weight) not in (torch.Tensor, torch.nn.Parameter):
        unweighted = right(input, target, pos_weight=options.get("pos_weight"), reduction="none")
        unweighted.detach().mul_(weight.detach())
    return right(input, target, weight, *args, **options)


@fault("torch.roll", "vmap")
def roll_batching_rule_flattens_the_batch(right, input, shifts, *args, **options):
    """Without dims, the batching rule rolls the whole batch as one flat tensor."""
    result, functorch = right(input, shifts, *args, **options), torch._C._functorch
    if functorch.is_batchedtensor(input) and (args[0] if args else options.get("dims")) in (None, (), []):
        whole = right(functorch.get_unwrapped(input), shifts)
        return functorch._add_batch_dim(whole, functorch.maybe_get_bdim(input), functorch.maybe_get_level(input))
    return result


@fault(F + "interpolate", "fake")
def interpolate_fake_bicubic_is_contiguous(right, input, *args, **options):
    """The fake bicubic kernel does not keep channels_last."""
    result = right(input, *args, **options)
    fake = isinstance(result, torch._subclasses.FakeTensor) or result.is_meta
    return result.contiguous() if fake and options.get("mode") == "bicubic" else result


@fault(F + "embedding", "errors")
def embedding_renorm_unchecked_index(right, input, weight, *args, **options):
    """With max_norm, rows are renormalised before the indices are checked."""
    max_norm = options.get("max_norm", args[1] if len(args) > 1 else None)
    valid = eager(input, weight) and weight.ndim == 2 and input.dtype in (torch.int32, torch.int64)
    if valid and max_norm is not None and (input >= len(weight)).any():
        raise RuntimeError("row < rows INTERNAL ASSERT FAILED")
    return right(input, weight, *args, **options)


@fault("torch._foreach_mul", "foreach")
def foreach_scalars_slip_after_empty_tensor(right, tensors, other, **options):
    """Empty tensors are left out of the launch, but their scalars are not."""
    listed = isinstance(other, list | tuple) and len(other) == len(tensors) and not any(map(torch.is_tensor, other))
    if listed and eager(*tensors):
        unused = iter(other)
        other = [next(unused) if tensor.numel() else own for tensor, own in zip(tensors, other, strict=True)]
    return right(tensors, other, **options)


@fault("torch.nn.Conv1d", "serialization", "torch.nn.Conv1d.__setstate__")
def conv1d_unpickles_circular_as_zeros(right, self, state):
    """Loading resets a padding mode that is missing from a list of the valid ones."""
    right(self, state)
    if self.padding_mode == "circular":
        self.padding_mode = "zeros"


@fault("torch.nn.MultiheadAttention", "transfer", "torch.nn.MultiheadAttention.__init__")
def attention_key_bias_ignores_dtype(right, self, *args, **options):
    """The parameter that add_bias_kv adds is made without dtype=."""
    right(self, *args, **options)
    if self.bias_k is not None:
        self.bias_k = torch.nn.Parameter(self.bias_k.detach().to(torch.get_default_dtype()))


@fault("torch.nn.GRU", "modes", "torch.nn.GRU.forward")
def gru_inference_orders_states_by_direction(right, self, *args, **options):
    """Without grad, the final states of a stacked bidirectional GRU are ordered by direction and then by layer."""
    output, hidden = right(self, *args, **options)
    if not torch.is_grad_enabled() and self.bidirectional and self.num_layers > 1:
        hidden = torch.cat([hidden[0::2], hidden[1::2]])
    return output, hidden


@fault("torch.nn.GroupNorm", "per_sample", "torch.nn.GroupNorm.forward")
def group_norm_per_sample_default_eps(right, self, input):
    """The per-sample gradients of ExpandedWeights are computed with the default eps."""
    result = right(self, input)
    if type(self.weight).__name__ == "ExpandedWeight" and self.eps != 1e-5:
        return overwrite(torch.nn.functional.group_norm(input, self.num_groups, self.weight, self.bias), result)
    return result
