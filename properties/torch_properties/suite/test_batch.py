"""An element, row or sample gets the same result and gradient alone as among others, on one thread or several."""

import pytest

from . import Target, Verify


@pytest.mark.law("batch")
def test_batch(target: Target, verify: Verify) -> None:
    verify(target)
