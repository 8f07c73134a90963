"""Dropout modules."""

from ..case import Case, args
from ..draw import Draw
from ..ops._dropout import ALPHA, CHANCES, FEATURE_ALPHA, ONE_D, PLAIN, THREE_D, TWO_D, Kind, dropout_facts
from ._module import built, module


def _chance(case: Case) -> float:
    return float(case.init.get("p", 0.5)) if case.training else 0


def _dropout(name: str, function: str, kind: Kind) -> None:
    def generate(draw: Draw) -> Case:
        return built(draw, args(input=kind.input(draw)), {"p": draw.option(*CHANCES)})

    def functional(case: Case) -> str:
        return f"torch.nn.functional.{function}(input, {case.init.get('p', 0.5)}, {case.training})"

    module(f"torch.nn.{name}", generate, functional=functional, **dropout_facts(kind, _chance))


_dropout("Dropout", "dropout", PLAIN)
_dropout("Dropout1d", "dropout1d", ONE_D)
_dropout("Dropout2d", "dropout2d", TWO_D)
_dropout("Dropout3d", "dropout3d", THREE_D)
_dropout("AlphaDropout", "alpha_dropout", ALPHA)
_dropout("FeatureAlphaDropout", "feature_alpha_dropout", FEATURE_ALPHA)
