import json
from typing import Annotated, Literal

import pytest

from rmat_models.runs.records import Record
from rmat_models.runs.validation import within


class Note(Record):
    FORMAT = 2

    size: Annotated[int, within(1, 9)]
    kind: Literal["a", "b"] = "a"

    @classmethod
    def upgrade(cls, values, found):
        return {"size": values["length"]}


def test_a_record_goes_there_and_back(tmp_path):
    Note(size=3).write(path := tmp_path / "note.json")
    assert json.loads(path.read_text()).items() > {"format": 2, "size": 3, "kind": "a"}.items()
    assert Note.read(path) == Note(size=3)


def test_an_older_format_is_upgraded(tmp_path):
    (path := tmp_path / "note.json").write_text('{"format": 1, "length": 4}')
    assert Note.read(path) == Note(size=4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 3}', "it has format 3, and this release reads format 2; upgrade rmat-cl"),
        ('{"format": "2"}', "format must be a whole number from 1, not '2'"),
        ("", "it is not valid JSON (Expecting value: line 1 column 1 (char 0))"),
        ('{"size": 1}', "it lacks 'format'"),
        ('{"format": 2}', "it lacks 'size'"),
        ('{"format": 2, "size": "3"}', "size must be a whole number, not '3'"),
        ('{"format": 2, "size": 10}', "size must be from 1 to 9, not 10"),
        ('{"format": 2, "size": 1, "kind": "c"}', "kind must be one of a, b, not 'c'"),
        ('{"format": 2, "size": 1, "other": 0}', "it has the unknown entry 'other'"),
    ],
)
def test_damage_is_named_in_one_line(tmp_path, text, cause):
    (path := tmp_path / "note.json").write_text(text)
    with pytest.raises(ValueError) as error:
        Note.read(path)
    assert str(error.value) == f"{path} cannot be used: {cause}"
