import inspect
import re
from pathlib import Path

import pytest

import rmat_cl as rc
from rmat_cl import nn, optim

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
OWNERS = [rc, rc.Tensor, nn, nn.Module, nn.functional, nn.init, nn.utils, nn.utils.rnn, optim, optim.lr_scheduler]
OWNERS += [rc.distributed, rc.distributions, rc.fft, rc.linalg, rc.onnx, rc.sparse, rc.tuner, rc.utils.data]


def public_names(owner):
    """A module's `__all__`. Else everything that a package gathers or a class has, or that a plain module defines."""
    gathers = owner in (rc, nn, nn.functional, optim) or inspect.isclass(owner)
    if hasattr(owner, "__all__") and not gathers:
        yield from owner.__all__
        return
    for name in dir(owner):
        value = getattr(owner, name)
        if name[0] != "_" and not inspect.ismodule(value) and (gathers or inspect.getmodule(value) is owner):
            yield name


@pytest.mark.parametrize("owner", OWNERS)
def test_every_public_name_is_in_the_reference(owner):
    listed = set(re.findall(r"`(?:\w+\.)?(\w+)[`(]", PAGE))
    assert [name for name in public_names(owner) if name not in listed] == []


def test_names_listed_as_function_and_method_are_both():
    table = PAGE.partition("`x.name(...)`:\n\n")[2].partition("\n\n")[0]
    names = re.findall(r"`(\w+)`", table)
    assert names and all(hasattr(rc, name) and hasattr(rc.Tensor, name) for name in names)
