"""A module gives the same output after pickle, deepcopy, state_dict and torch.save round trips, and has a repr."""

import pytest

from . import Target, Verify


@pytest.mark.law("serialization")
def test_serialization(target: Target, verify: Verify) -> None:
    verify(target)
