"""Running a program plainly and under replay."""

import rmat_cl as rc


def plain(function):
    return function


def notices(caplog):
    return [record.getMessage() for record in caplog.records if "without replay" in record.getMessage()]


def same_either_way(program):
    """`program(wrap)` gives plain values."""
    expected = program(plain)
    assert program(rc.replay) == expected
    return expected
