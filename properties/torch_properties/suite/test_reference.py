"""The op agrees with an independent definition; without one, low precision agrees with float64."""

import pytest

from . import Target, Verify


@pytest.mark.law("reference")
def test_reference(target: Target, verify: Verify) -> None:
    verify(target)
