"""A Python scalar agrees with a 0-d tensor, and shape and dtype follow broadcasting and promotion."""

import pytest

from . import Target, Verify


@pytest.mark.law("scalars")
def test_scalars(target: Target, verify: Verify) -> None:
    verify(target)
