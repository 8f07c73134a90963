"""A module gives one output under grad, no_grad and inference_mode, as its functional form does. Eval changes no buffer."""

import pytest

from . import Target, Verify


@pytest.mark.law("modes")
def test_modes(target: Target, verify: Verify) -> None:
    verify(target)
