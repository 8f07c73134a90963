"""The Hypothesis profiles. A profile's `max_examples` is the number of cases for a test of ordinary cost."""

from typing import NamedTuple

from hypothesis import settings

from torch_strategies.style import DEFAULT, NIGHTLY, Style

from ..laws._law import Target


class Profile(NamedTuple):
    cases: int
    style: Style
    repeatable: bool

    def cases_for(self, target: Target) -> float:
        """A costly op gets fewer cases, but in a cheap property no fewer than a quarter."""
        usual = self.cases / target.law.cost
        return max(usual / target.op.cost, self.cases / 4 if usual >= self.cases / 4 else 0)


PROFILES = {"default": Profile(120, DEFAULT, repeatable=True), "nightly": Profile(2000, NIGHTLY, repeatable=False)}


def register() -> None:
    """Let `--hypothesis-profile nightly` through. Its parent is named, or it would inherit CI's fixed seed."""
    settings.register_profile("nightly", settings.get_profile("default"), max_examples=PROFILES["nightly"].cases)


def profile_named(name: str) -> Profile:
    if name in PROFILES:
        return PROFILES[name]
    return Profile(settings.get_profile(name).max_examples, DEFAULT, settings.get_profile(name).derandomize)
