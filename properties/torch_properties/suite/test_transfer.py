"""device=, dtype= and .to() reach every parameter and buffer, and moving a module there and back keeps its output."""

import pytest

from . import Target, Verify


@pytest.mark.law("transfer")
def test_transfer(target: Target, verify: Verify) -> None:
    verify(target)
