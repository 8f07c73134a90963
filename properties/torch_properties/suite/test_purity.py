"""Inputs are unchanged and unaliased, unless declared, and the same call gives the same result."""

import pytest

from . import Target, Verify


@pytest.mark.law("purity")
def test_purity(target: Target, verify: Verify) -> None:
    verify(target)
