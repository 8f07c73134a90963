"""Forward mode agrees with reverse mode."""

import pytest

from . import Target, Verify


@pytest.mark.law("forward_ad")
def test_forward_ad(target: Target, verify: Verify) -> None:
    verify(target)
