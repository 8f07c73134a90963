"""Per-sample gradients, from ExpandedWeights and from vmap(grad), equal a loop over the batch."""

import pytest

from . import Target, Verify


@pytest.mark.law("per_sample")
def test_per_sample(target: Target, verify: Verify) -> None:
    verify(target)
