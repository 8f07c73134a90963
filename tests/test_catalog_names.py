"""Every public name of torch is in the catalog, or left out with a reason."""

import inspect
from functools import reduce

import pytest
import torch

from torch_strategies.capability import capabilities
from torch_strategies.catalog import catalog, left_out

NAMESPACES = ["torch", "torch.Tensor", "torch.special", "torch.linalg", "torch.fft", "torch.nn.functional", "torch.nn"]
RELEASE = capabilities(catalog()["torch.add"]).release
# Every release adds and removes names, which is no fault of the catalog.
on_the_snapshots_release = pytest.mark.skipif(
    torch.__version__.split(".")[:2] != RELEASE.split(".")[:2], reason=f"the catalog lists the names of torch {RELEASE}"
)


def resolve(name):
    return reduce(getattr, name.split(".")[1:], torch)


def is_candidate(namespace, value):
    if namespace == "torch.nn":
        return inspect.isclass(value) and issubclass(value, torch.nn.Module)
    if namespace == "torch.Tensor":
        return True
    is_annotation = type(value).__module__ == "typing"
    return callable(value) and not (inspect.isclass(value) or inspect.ismodule(value) or is_annotation)


def public_names(namespace):
    holder = resolve(namespace)
    names = [name for name in dir(holder) if not name.startswith("_") or name.startswith("_foreach_")]
    return {f"{namespace}.{name}" for name in names if is_candidate(namespace, getattr(holder, name))}


def spellings(op):
    """The entry's name and aliases, each with the forms that the snapshot saw work."""
    features = capabilities(op).features
    for name in (op.name, *op.aliases):
        yield name
        if "inplace_function" in features or op.loop:
            yield f"{name}_"
        namespace, _, last = name.rpartition(".")
        for feature, ending in (("method", ""), ("inplace", "_")):
            if namespace == "torch" and feature in features:
                yield f"torch.Tensor.{last}{ending}"


def in_the_catalog():
    return {name for op in catalog().values() for name in spellings(op)}


@on_the_snapshots_release
@pytest.mark.parametrize("namespace", NAMESPACES)
def test_every_public_name_is_in_the_catalog_or_left_out(namespace):
    names = public_names(namespace)
    assert names
    assert not sorted(names - in_the_catalog() - set(left_out()))


@on_the_snapshots_release
def test_every_name_that_is_left_out_exists():
    def exists(name):
        holder, _, last = name.rpartition(".")
        return hasattr(resolve(holder), last)

    assert not [name for name in left_out() if not exists(name)]


def test_no_name_is_both_in_the_catalog_and_left_out():
    assert not sorted(in_the_catalog() & set(left_out()))
