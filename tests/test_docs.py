"""The manual keeps up with the product."""

import re

import pytest

import torch_strategies
from command import ROOT
from torch_properties.laws import laws
from torch_strategies.value import DISTRIBUTIONS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    assert not [link for link in re.findall(r"\]\((?!http)([\w./-]+)", prose) if not (page.parent / link).exists()]


def test_every_property_strategy_and_distribution_is_documented():
    assert not [name for name in laws() if f"| `{name}` |" not in text("properties.md")]
    assert not [name for name in (*torch_strategies.__all__, *DISTRIBUTIONS) if f"`{name}" not in text("strategies.md")]


def test_the_examples_of_strategies_pass():
    defined = {}
    exec(re.search(r"(?s)```python\n(.*?)```", text("strategies.md"))[1], defined)
    tests = [test for name, test in defined.items() if name.startswith("test_")]
    assert len(tests) == 2
    for test in tests:
        test()
