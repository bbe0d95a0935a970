"""Merging trusts what kernels declare, so check the declarations against every branch's text."""

import re
from importlib import resources
from pathlib import Path

import pytest

KERNELS = Path(str(resources.files("rmat_kernels")))


def with_includes(path):
    yield path
    for included in re.findall(r'<%namespace [^>]*file="/([^"]+)"', path.read_text()):
        yield from with_includes(KERNELS / included)


MERGEABLE = [path for path in KERNELS.rglob("*.cl") if "merging.allow(" in path.read_text()]
FILES = sorted({file for path in MERGEABLE for file in with_includes(path)})


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_file_that_is_merged_declares_its_names_and_local_arrays(path):
    text = path.read_text()

    def declared(kind):
        return set(" ".join(re.findall(rf'\b{kind}="([^"]*)"', text)).split())

    assert set(re.findall(r"^\s*#define (\w+)", text, re.M)) <= declared("macros")
    assert set(re.findall(r"^INLINE [^(]*?(\w+)\(", text, re.M)) <= declared("functions")
    assert not re.findall(r"^\s*local [^*=(;]*\[", text, re.M)
