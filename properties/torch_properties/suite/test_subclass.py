"""Composite compliance: with any subset of the tensors wrapped in a subclass, forward and backward give the plain result."""

import pytest

from . import Target, Verify


@pytest.mark.law("subclass")
def test_subclass(target: Target, verify: Verify) -> None:
    verify(target)
