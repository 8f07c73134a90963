"""An in-place op equals the out-of-place one cast to self's dtype, and refuses a self that cannot hold the result."""

import pytest

from . import Target, Verify


@pytest.mark.law("inplace")
def test_inplace(target: Target, verify: Verify) -> None:
    verify(target)
