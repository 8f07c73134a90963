"""`torch._foreach_*` equals a loop, in place too, with scalars, scalar lists and tensors."""

import pytest

from . import Target, Verify


@pytest.mark.law("foreach")
def test_foreach(target: Target, verify: Verify) -> None:
    verify(target)
