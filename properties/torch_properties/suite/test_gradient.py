"""Backward agrees with finite differences in float64 and complex128, and with float64 in lower precisions."""

import pytest

from . import Target, Verify


@pytest.mark.law("gradient")
def test_gradient(target: Target, verify: Verify) -> None:
    verify(target)
