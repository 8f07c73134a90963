"""Meta and fake tensors predict shape and dtype, and fake tensors the strides of dims longer than 1."""

import pytest

from . import Target, Verify


@pytest.mark.law("fake")
def test_fake(target: Target, verify: Verify) -> None:
    verify(target)
