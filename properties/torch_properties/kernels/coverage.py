"""What a passing check covered."""

from collections import Counter
from dataclasses import dataclass, field

from ..compare.tally import Tally


@dataclass(repr=False)
class Coverage:
    """`properties` has the counts of each property that ran. `skipped` says why a property, dtype or device did not."""

    name: str
    properties: dict[str, Tally] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def traits(self) -> Counter[str]:
        """How many cases had each dtype, size, layout and kind of values."""
        return sum((tally.traits for tally in self.properties.values()), Counter())

    def __repr__(self) -> str:
        lines = [f"{self.name} passed:"]
        lines += [
            f"  {name:14} {tally.informative} informative of {tally.cases} cases"
            for name, tally in self.properties.items()
        ]
        groups: dict[str, list[str]] = {"dtype": [], "layout": [], "values": [], "inputs": []}
        for trait in sorted(self.traits):
            group, _, rest = trait.partition(" ")
            groups.get(group, groups["inputs"]).append(rest if group in groups else trait)
        lines += [f"  {group + ':':14} {', '.join(traits)}" for group, traits in groups.items() if traits]
        return "\n".join(
            [
                *lines,
                *(f"  skipped {what}: {why}" for what, why in self.skipped.items()),
                *(f"  {note}" for note in self.notes),
            ]
        )
