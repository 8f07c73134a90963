"""The Hypothesis profiles. A profile's `max_examples` is the number of cases for a test of ordinary cost."""

from typing import NamedTuple

from hypothesis import settings

from torch_strategies.style import DEFAULT, NIGHTLY, Style


class Profile(NamedTuple):
    cases: int
    style: Style
    repeatable: bool


PROFILES = {"default": Profile(120, DEFAULT, repeatable=True), "nightly": Profile(2000, NIGHTLY, repeatable=False)}


def register() -> None:
    """Let `--hypothesis-profile nightly` through. Its parent is named, or it would inherit CI's fixed seed."""
    settings.register_profile("nightly", settings.get_profile("default"), max_examples=PROFILES["nightly"].cases)


def profile_named(name: str) -> Profile:
    if name in PROFILES:
        return PROFILES[name]
    return Profile(settings.get_profile(name).max_examples, DEFAULT, settings.get_profile(name).derandomize)
