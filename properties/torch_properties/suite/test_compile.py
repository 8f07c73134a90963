"""torch.compile agrees with eager, in values and gradients. It runs only when named."""

import pytest

from . import Target, Verify


@pytest.mark.law("compile")
def test_compile(target: Target, verify: Verify) -> None:
    verify(target)
