import inspect
import re
from pathlib import Path

import pytest

import rmat_cl as rc
from rmat_cl import nn, optim

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")


def public_names(owner):
    """Everything that a package gathers or a class has; of a plain module, only what it defines itself."""
    gathers = owner in (rc, nn, nn.functional, optim) or inspect.isclass(owner)
    for name in dir(owner):
        value = getattr(owner, name)
        if name[0] != "_" and not inspect.ismodule(value) and (gathers or inspect.getmodule(value) is owner):
            yield name


@pytest.mark.parametrize(
    "owner", [rc, rc.Tensor, nn, nn.Module, nn.functional, nn.init, nn.utils, optim, optim.lr_scheduler]
)
def test_every_public_name_is_in_the_reference(owner):
    listed = set(re.findall(r"`(?:\w+\.)?(\w+)[`(]", PAGE))
    assert [name for name in public_names(owner) if name not in listed] == []


def test_names_listed_as_function_and_method_are_both():
    table = PAGE.partition("`x.name(...)`:\n\n")[2].partition("\n\n")[0]
    names = re.findall(r"`(\w+)`", table)
    assert names and all(hasattr(rc, name) and hasattr(rc.Tensor, name) for name in names)
