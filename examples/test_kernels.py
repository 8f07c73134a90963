"""One line for each kernel. Run with `pytest examples/`."""

import kernels
import pytest

from torch_properties import as_tests, check

pytestmark = pytest.mark.usefixtures("untimed_checks")


def check_attention(k=kernels, **options):
    signature = "(*b, n, d), (*b, m, d), (*b, m, e), (*b, n, m)"
    return check(k.blocked_attention, signature, reference=k.attention_reference, sizes={"d": (1, 64)}, **options)


def check_rms_norm(k=kernels, **options):
    return check(k.FusedRMSNorm, "(*b, d), (d)", reference=k.rms_norm_reference, **options)


def check_smooth_max(k=kernels, **options):
    return check(k.smooth_max, "(*#b), (*#b)", reference=k.smooth_max_reference, **options)


def check_cross_entropy(k=kernels, **options):
    signature = "(n, v), int[0:v](n)"
    return check(k.chunked_cross_entropy, signature, reference=k.cross_entropy_reference, sentinels=-100, **options)


def check_gated_pool(k=kernels, **options):
    return check(k.GatedPool(), "(b, t, 8)", reference=k.GatedPoolReference(), **options)


def test_attention():
    assert "layout transposed" in check_attention().traits


def test_rms_norm():
    assert check_rms_norm().skipped["second_order"] == "its backward is not differentiable"


def test_smooth_max():
    assert "opcheck" in check_smooth_max().properties


def test_cross_entropy():
    assert "gradient" in check_cross_entropy().properties


def test_gated_pool():
    assert "batch" in check_gated_pool().properties


# The same as one test for each property.
test_rms_norm_property = as_tests(kernels.FusedRMSNorm, "(*b, d), (d)", reference=kernels.rms_norm_reference)
