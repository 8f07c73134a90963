"""The faults that the suite was not tuned with.

They are model-written, after kinds of bug that kernels have had, without sight of the suite's generators and laws or of
OpInfo's inputs. Changing one, or the suite for the sake of one, ends its use as a held-out measure.
"""

import math

import torch

from . import fault
from .tools import as_if_contiguous, eager, has_tangent, is_permuted, overwrite

F = "torch.nn.functional."


def by_name(names, args, options):
    """The arguments that were given, under the space-separated `names` where they came by position."""
    return dict(zip(names.split(), args, strict=False)) | options


def per_dim(value, count):
    values = list(value) if isinstance(value, list | tuple) else [value]
    return values * count if len(values) == 1 else values


def is_channels_last(tensor):
    return tensor.is_contiguous(memory_format=torch.channels_last) and not tensor.is_contiguous()


@fault("torch.asinh", "reference")
def asinh_square_overflows(right, input, **out):
    """The real kernel squares its argument, which overflows past the root of the accumulator's largest value."""
    if not (eager(input) and input.is_floating_point()):
        return right(input, **out)
    overflows = input.detach().to(torch.promote_types(input.dtype, torch.float32)).square().isinf()
    result = right(input, **out)
    return overwrite(result, torch.where(overflows, result.detach() * math.inf, result.detach()))


@fault("torch.lcm", "reference")
def lcm_multiplies_before_dividing(right, input, other, **out):
    """The product is formed first, and in 32 or 64 bits it wraps although the answer fits."""
    if not eager(input, other) or torch.result_type(input, other) not in (torch.int32, torch.int64):
        return right(input, other, **out)
    product, divisor = input * other, torch.gcd(input, other)
    wraps = (input.double() * other.double()).abs() > torch.iinfo(product.dtype).max
    result = right(input, other, **out)
    return overwrite(result, torch.where(wraps, product.abs() // divisor.clamp_min(1), result))


@fault("torch.isin", "reference")
def isin_sorting_path_finds_nan(right, elements, test_elements, **options):
    """With enough test elements to sort them, NaN is equal to the NaN that it is sorted next to."""
    result = right(elements, test_elements, **options)
    sorts = eager(elements, test_elements) and test_elements.numel() >= 10 * elements.numel() ** 0.145
    if sorts and test_elements.isnan().any():
        overwrite(result, result.masked_fill(elements.isnan(), not options.get("invert")))
    return result


@fault(F + "grid_sample", "reference")
def grid_sample_reflects_only_once(right, input, grid, *args, **options):
    """A coordinate that is still outside after one reflection is clipped."""
    reflects = by_name("mode padding_mode", args, options).get("padding_mode") == "reflection"
    if reflects and eager(input, grid) and grid.is_floating_point() and (grid.abs() > 3).any():
        grid = grid.clamp(-3, 3)
    return right(input, grid, *args, **options)


@fault("torch.stft", "reference")
def stft_short_window_centred_late(right, input, n_fft, *args, **options):
    """When a short window needs an odd amount of padding, the extra zero goes on the left."""
    result = right(input, n_fft, *args, **options)
    names = "hop_length win_length window center pad_mode normalized onesided return_complex align_to_window"
    given = by_name(names, args, options)
    spare, window = n_fft - (given.get("win_length") or n_fft), given.get("window")
    if eager(input, window) and spare % 2 and not given.get("align_to_window"):
        padded = torch.constant_pad_nd(window, (spare // 2 + 1, spare // 2))
        return right(input, n_fft, **given | {"win_length": n_fft, "window": padded})
    return result


@fault("torch.sparse.sampled_addmm", "reference")
def sampled_addmm_empty_product_skips_beta(right, input, mat1, mat2, **options):
    """With an inner size of 0 the kernel returns early, before the input is scaled."""
    if eager(input, mat1, mat2) and mat1.ndim > 1 and mat1.size(-1) == 0:
        options |= {"beta": 1}
    return right(input, mat1, mat2, **options)


@fault("torch.normal", "reference")
def normal_tail_is_standard(right, *args, **options):
    """With numbers for mean and std, what is left after the whole blocks of 16 is neither scaled nor shifted."""
    result = right(*args, **options)
    given = by_name("mean std", args, options)
    mean, std = given.get("mean"), given.get("std")
    numbers = isinstance(mean, int | float) and isinstance(std, int | float) and std > 0
    if numbers and eager(result) and result.is_contiguous() and result.numel() > 16:
        tail = result.detach().view(-1)[result.numel() // 16 * 16 :]
        overwrite(tail, (tail - mean) / std)
    return result


@fault("torch.tril_indices", "reference")
def tril_indices_full_rows_forget_offset(right, *args, **options):
    """Below the triangle of a tall matrix, the rows are numbered as if a negative offset were 0."""
    result = right(*args, **options)
    given = by_name("row col offset", args, options)
    if eager(result) and (offset := given.get("offset", 0)) < 0:
        rows = result[0]
        overwrite(rows, torch.where(rows >= given["col"] - offset, rows + offset, rows))
    return result


@fault("torch.copysign", "batch")
def copysign_vector_path_misses_negative_zero(right, input, other, **out):
    """Whole vectors of 16 ask whether `other` is below 0, and only the tail reads its sign bit."""
    alike = eager(input, other) and input.shape == other.shape and input.dtype == other.dtype
    if alike and other.is_floating_point() and input.is_contiguous() and other.is_contiguous():
        in_vectors = (torch.arange(other.numel()) < other.numel() // 16 * 16).view(other.shape)
        missed = in_vectors & (other == 0) & other.signbit()
        other = other.masked_fill(missed, 0) if missed.any() else other
    return right(input, other, **out)


@fault("torch.amin", "batch")
def amin_over_rows_drops_nan(right, input, *args, **options):
    """A reduction over the first dim takes 32 columns at a time, with a minimum that passes over NaN."""
    result = right(input, *args, **options)
    if not (eager(input) and input.is_floating_point() and input.ndim > 1 and input.is_contiguous()):
        return result
    if per_dim(by_name("dim", args, options).get("dim"), 1) in ([0], [-input.ndim]) and result.is_contiguous():
        whole = result.numel() // 32 * 32
        columns = input.detach().flatten(1)[:, :whole]
        if columns.isnan().any():
            overwrite(result.view(-1)[:whole], right(columns.masked_fill(columns.isnan(), math.inf), 0))
    return result


@fault("torch.linalg.matrix_exp", "batch")
def matrix_exp_batch_scaled_as_its_first(right, A):
    """A whole batch is squared as often as its first matrix needs, which is too few for a much larger one."""
    result = right(A)
    if not (eager(A) and A.ndim > 2 and A.numel() and A.size(-1) > 1 and A.isfinite().all()):
        return result
    wide = A.detach().to(torch.promote_types(A.dtype, torch.float64))
    norms = wide.abs().sum(-2, keepdim=True).amax(-1, keepdim=True)
    squarings = int((norms.flatten()[0] / 3).clamp(1, 2.0**60).log2().ceil())
    if (too_large := norms > 12 * 2.0**squarings).any():
        series = term = torch.eye(A.size(-1), dtype=wide.dtype)
        for degree in range(1, 19):
            term = term @ wide / (degree * 2.0**squarings)
            series = series + term
        overwrite(result, torch.where(too_large, series.matrix_power(2**squarings), result.detach()))
    return result


@fault(F + "conv_transpose2d", "layout")
def conv_transpose2d_channels_last_edge_lacks_bias(right, input, weight, *args, **options):
    """For a channels_last input, the rows that output_padding adds get no bias."""
    result = right(input, weight, *args, **options)
    given = by_name("bias stride padding output_padding", args, options)
    rows, bias = per_dim(given.get("output_padding", 0), 2)[0], given.get("bias")
    if eager(input, weight, bias) and rows and is_channels_last(input):
        edge = result.detach()[:, :, -rows:]
        overwrite(edge, edge - bias.detach()[:, None, None])
    return result


@fault(F + "pixel_shuffle", "layout")
def pixel_shuffle_backward_assumes_input_format(right, input, *args, **options):
    """After a contiguous input, backward reads a channels_last gradient as if it were contiguous too."""

    def misread(grad):
        if eager(grad) and is_channels_last(grad):
            return overwrite(grad.clone(), as_if_contiguous(grad))

    result = right(input, *args, **options)
    if eager(input) and result.requires_grad and input.is_contiguous():
        result.register_hook(misread)
    return result


@fault("torch.nansum", "out")
def nansum_of_nothing_leaves_out_unwritten(right, input, *args, **options):
    """An empty input returns early, so an out= of the right shape keeps what it held."""
    out = options.get("out")
    before = out.detach().clone() if eager(input, out) and not input.numel() else None
    result = right(input, *args, **options)
    return overwrite(result, before) if before is not None and before.shape == result.shape else result


@fault("torch.diag", "out")
def diag_clears_between_rows_of_out(right, input, *args, **options):
    """An out= whose rows are contiguous is cleared as one block, with any memory that lies between the rows."""
    result = right(input, *args, **options)
    padded = result.ndim == 2 and len(result) > 1 and result.stride(1) == 1 and result.stride(0) > result.size(1)
    if eager(input, options.get("out")) and padded:
        size, gap = len(result), result.stride(0) - result.size(1)
        result.data.as_strided((size - 1, gap), result.stride(), result.storage_offset() + size).zero_()
    return result


@fault("torch.atan2", "inplace", "torch.Tensor.atan2_")
def atan2_in_place_saves_overwritten_self(right, self, other):
    """If only `other` needs a gradient, self is not copied first, and backward finds the result in its place."""
    if not (eager(self, other) and other.requires_grad and not self.requires_grad and torch.is_grad_enabled()):
        return right(self, other)
    result = right(self, other.detach())
    return result.copy_(overwrite(torch.atan2(result.clone(), other), result))


@fault("torch.linalg.qr", "purity")
def qr_without_q_factors_its_input(right, A, *args, **options):
    """With mode="r", a column-major input goes to LAPACK without being copied."""
    result = right(A, *args, **options)
    if eager(A) and by_name("mode", args, options).get("mode") == "r" and is_permuted(A) and A.mT.is_contiguous():
        overwrite(A, torch.geqrf(A.detach())[0])
    return result


@fault("torch.sub", "scalars")
def sub_passes_integer_through_double(right, input, other, **options):
    """A Python integer reaches the int64 kernel by way of a double, and loses its low bits past 2 ** 53."""
    if eager(input) and input.dtype == torch.int64 and type(other) is int and abs(other) < 2**63:
        other = min(int(float(other)), 2**63 - 1)
    return right(input, other, **options)


@fault("torch.clamp", "variants", "torch.clip", "torch.Tensor.clip")
def clip_with_crossed_tensors_gives_min(right, input, *args, **options):
    """The alias applies tensor bounds in the other order, which shows where min is above max."""
    result = right(input, *args, **options)
    given = by_name("min max", args, options)
    low, high = given.get("min"), given.get("max")
    if eager(input, low, high) and "out" not in options and (low > high).any():
        return right(right(input.to(result.dtype), max=high), min=low).to(result.dtype)
    return result


@fault("torch.prod", "gradient")
def prod_backward_along_outer_dim_at_zero(right, input, *args, **options):
    """Along any dim but the last, a factor of 0 gets no gradient, where it should get the product of the others."""
    result = right(input, *args, **options)
    dim = by_name("dim", args, options).get("dim")
    outer = isinstance(dim, int) and input.ndim > 1 and dim % input.ndim != input.ndim - 1
    if eager(input) and result.requires_grad and outer and (input == 0).any():
        return right(torch.where(input == 0, input.detach(), input), *args, **options)
    return result


@fault("torch.fft.irfft", "gradient")
def irfft_backward_odd_length_halves_last_bin(right, input, *args, **options):
    """If an odd `n` trims the input, backward counts the last bin that is used once, like that of an even `n`."""
    result = right(input, *args, **options)
    given = by_name("n dim", args, options)
    length, dim = given.get("n") or 0, given.get("dim", -1)
    if eager(input) and result.requires_grad and length % 2 and 1 < length // 2 + 1 < input.size(dim):
        scale = torch.ones_like(input)
        scale.select(dim, length // 2).fill_(0.5)
        return overwrite(right(input * scale, *args, **options), result)
    return result


@fault("torch.scatter_reduce", "forward_ad")
def scatter_reduce_jvp_includes_self(right, input, dim, index, src, reduce, **options):
    """The tangent of a sum includes self's, also with include_self=False."""
    result = right(input, dim, index, src, reduce, **options)
    if has_tangent(input) and eager(index, src) and reduce == "sum" and not options.get("include_self", True):
        return overwrite(right(input, dim, index, src, reduce), result)
    return result


@fault(F + "celu", "second_order")
def celu_second_derivative_forgets_alpha(right, input, alpha=1.0, inplace=False):
    """The second derivative lacks its factor of 1 / alpha."""
    result = right(input, alpha, inplace)
    if eager(input) and result.requires_grad and alpha != 1 and not inplace:
        excess = (input.detach() / alpha).exp() * (1 - 1 / alpha)
        curved = (input < 0) & input.isfinite() & (2 * excess).isfinite()
        # The step is 0, so its square adds to the second derivative alone.
        step = torch.where(curved, input - input.detach(), 0)
        return overwrite(result + torch.where(curved, excess, 0) / 2 * step.square(), result)
    return result


@fault("torch.take", "subclass")
def take_backward_puts_into_plain_zeros(right, input, index, **out):
    """Backward accumulates in place into zeros made like the input, which fails if only the index is a subclass."""

    def accumulate(grad):
        torch.zeros(input.shape, dtype=grad.dtype).put_(index, grad.detach(), accumulate=True)

    result = right(input, index, **out)
    if eager(input) and type(index) is not torch.Tensor and result.requires_grad:
        result.register_hook(accumulate)
    return result


@fault("torch.cumprod", "vmap")
def cumprod_batching_rule_keeps_negative_dim(right, input, dim, **options):
    """The batching rule passes a negative dim on unchanged, which is right only if the batch dim comes before it."""
    result, functorch = right(input, dim, **options), torch._C._functorch
    if functorch.is_batchedtensor(input) and input.ndim and dim < 0:
        batch_dim, level = functorch.maybe_get_bdim(input), functorch.maybe_get_level(input)
        if batch_dim > input.ndim + dim:
            return functorch._add_batch_dim(right(functorch.get_unwrapped(input), dim, **options), batch_dim, level)
    return result


@fault(F + "max_pool3d", "fake")
def max_pool3d_fake_keeps_window_past_the_end(right, input, *args, **options):
    """In ceil mode, the fake kernel counts a last window that would start beyond the input."""
    result = right(input, *args, **options)
    given = by_name("kernel_size stride padding dilation ceil_mode", args, options)
    if not (given.get("ceil_mode") and (isinstance(input, torch._subclasses.FakeTensor) or input.is_meta)):
        return result
    kernel = given["kernel_size"]
    settings = (kernel, given.get("stride") or kernel, given.get("padding", 0), given.get("dilation", 1))
    sizes = [
        math.ceil((size + 2 * padding - dilation * (width - 1) - 1) / stride) + 1
        for size, width, stride, padding, dilation in zip(
            input.shape[-3:], *(per_dim(setting, 3) for setting in settings), strict=True
        )
    ]
    shape = (*input.shape[:-3], *sizes)
    if torch.is_tensor(result):
        return result if result.shape == shape else result.new_empty(shape)
    return result if result[0].shape == shape else tuple(part.new_empty(shape) for part in result)


@fault(F + "multi_margin_loss", "errors")
def multi_margin_loss_unchecked_weight_length(right, input, target, *args, **options):
    """A weight with fewer elements than there are classes is indexed without a check."""
    weight = by_name("p margin weight", args, options).get("weight")
    if eager(input, target, weight) and input.ndim in (1, 2) and weight.ndim == 1 and len(weight) < input.size(-1):
        raise RuntimeError("target < weights INTERNAL ASSERT FAILED")
    return right(input, target, *args, **options)


@fault("torch._foreach_add", "foreach")
def foreach_add_pairs_in_memory_order(right, tensors, other, *args, **options):
    """The fast path asks that two lists be dense, but not that their strides agree."""
    if isinstance(other, list | tuple) and len(other) == len(tensors) and eager(*tensors, *other):
        other = [
            overwrite(two.clone(), as_if_contiguous(two))
            if one.is_contiguous() and is_permuted(two) and (one.shape, one.dtype) == (two.shape, two.dtype)
            else two
            for one, two in zip(tensors, other, strict=True)
        ]
    return right(tensors, other, *args, **options)


@fault("torch.nn.InstanceNorm2d", "serialization", "torch.nn.InstanceNorm2d._load_from_state_dict")
def instance_norm_without_affine_loads_nothing(right, self, state, prefix, *args, **options):
    """A module that has no parameters is taken to have no state, so its running statistics are not loaded."""
    if not self.affine:
        state = state | {prefix + name: buffer.clone() for name, buffer in self.named_buffers() if not buffer.is_meta}
    return right(self, state, prefix, *args, **options)


@fault("torch.nn.LSTM", "transfer", "torch.nn.LSTM._apply")
def lstm_cast_skips_reverse_projection(right, self, *args, **options):
    """A change of dtype misses the projection weights of the reverse direction."""
    missed = {name: one.data for name, one in self.named_parameters() if "_hr_" in name and name.endswith("_reverse")}
    result = right(self, *args, **options)
    for name, before in missed.items():
        after = getattr(self, name)
        if eager(before, after) and after.dtype != before.dtype:
            after.data = before
    return result


@fault("torch.nn.BatchNorm1d", "modes", "torch.nn.BatchNorm1d.forward")
def batch_norm_cumulative_counts_in_eval(right, self, input):
    """With momentum=None, batches are counted in eval too, which skews the average once training resumes."""
    result = right(self, input)
    if not self.training and self.momentum is None and eager(input, self.num_batches_tracked):
        overwrite(self.num_batches_tracked, self.num_batches_tracked + 1)
    return result


@fault("torch.nn.Conv3d", "per_sample", "torch.nn.Conv3d.forward")
def conv3d_per_sample_pads_with_zeros(right, self, input):
    """The per-sample gradients of ExpandedWeights unfold an input padded with zeros, whatever the padding mode."""
    result = right(self, input)
    if type(self.weight).__name__ == "ExpandedWeight" and self.padding_mode != "zeros":
        padded = torch.constant_pad_nd(input, self._reversed_padding_repeated_twice)
        wrong = torch.nn.functional.conv3d(padded, self.weight, self.bias, self.stride, 0, self.dilation, self.groups)
        return overwrite(wrong, result)
    return result
