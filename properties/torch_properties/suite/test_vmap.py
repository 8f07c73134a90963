"""vmap equals a loop, for any subset of batched arguments and any batch dim, and raises where the loop does."""

import pytest

from . import Target, Verify


@pytest.mark.law("vmap")
def test_vmap(target: Target, verify: Verify) -> None:
    verify(target)
