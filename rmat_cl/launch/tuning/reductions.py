"""Tuning of the kernels that combine the elements along an axis.

A team is the work-items of a GPU that share one row or column. On a CPU a work-group is one
work-item, which takes as many short rows as make up `elements`.
"""

import sys
from dataclasses import dataclass

from ...runtime.device import Device

Teams = tuple[tuple[int, int], ...]  # (longest row, its team), shortest first


def team_size(teams: Teams, length: int, otherwise: int) -> int:
    """The first team whose limit `length` is within."""
    for longest, team in teams:
        if length <= longest:
            return team
    return otherwise


@dataclass(frozen=True)
class ReduceTuning:
    """generic/reduce.cl. An axis that is too long for a team is split, and takes a second pass."""

    group: int
    row_teams: Teams  # a longer row gets the whole work-group
    column_teams: Teams
    long_column_team: int
    row_terms: int  # the most that one work-item combines
    column_terms: int
    few_outputs: int  # with fewer results than this the device needs more parts,
    few_outputs_terms: int = 32  # of this many terms per work-item
    elements: int = 4096
    many_columns: int = sys.maxsize  # from so many short ones, a GPU's work-item takes four

    @classmethod
    def default(cls, device: Device) -> "ReduceTuning":
        if device.is_cpu:
            return cls(
                group=1,
                row_teams=(),
                column_teams=(),
                long_column_team=1,
                row_terms=16384,
                column_terms=512,
                few_outputs=0,
            )
        return cls(
            group=256,
            row_teams=((4, 1), (32, 8), (1024, 32)),
            column_teams=((32, 1),),
            long_column_team=8,
            row_terms=512,
            column_terms=512,
            few_outputs=65536,
            many_columns=1024 * device.units,
        )


@dataclass(frozen=True)
class RowTuning:
    """include/rows.cl: softmax, normalisation and cross-entropy."""

    group: int
    teams: Teams  # by the row's length in vectors
    max_column_length: int  # cpu/softmax_columns.cl sums a column in one chain, from the cache
    elements: int = 4096
    max_short_row: int = 0  # a CPU's vector along a row this short would be nearly empty
    min_rows_to_turn: int = 1024  # from so many of those, a join goes down the columns

    @classmethod
    def default(cls, device: Device) -> "RowTuning":
        if device.is_cpu:
            return cls(group=1, teams=(), max_column_length=2048, max_short_row=4)
        return cls(group=256, teams=((16, 4), (256, 32)), max_column_length=0)


@dataclass(frozen=True)
class ArgmaxTuning:
    """generic/extremes.cl."""

    group: int
    teams: Teams
    max_length: int  # a longer row is split, and a second pass compares the parts' winners
    elements: int = 4096

    @classmethod
    def default(cls, device: Device) -> "ArgmaxTuning":
        if device.is_cpu:
            return cls(group=1, teams=(), max_length=65536)
        return cls(group=256, teams=((64, 4), (1024, 32)), max_length=8192)


@dataclass(frozen=True)
class ScanTuning:
    """generic/cumsum.cl, scan.cl and group_norm.cl."""

    group: int
    teams: Teams
    elements: int = 4096
    groups: int = 1  # that fill the device; fewer rows than this are cut into parts,
    min_part: int = 16384  # of at least this many elements

    @classmethod
    def default(cls, device: Device) -> "ScanTuning":
        if device.is_cpu:
            return cls(group=1, teams=())
        return cls(group=256, teams=((512, 32),), groups=512)


@dataclass(frozen=True)
class BatchNormTuning:
    """generic/batch_norm.cl. A flat input is [batch, channels], with no length."""

    group: int  # it shares one channel, unless the input is flat
    flat_team: int
    elements: int  # of one channel in one part of the batch
    flat_elements: int
    max_parts: int = 128

    @classmethod
    def default(cls, device: Device) -> "BatchNormTuning":
        if device.is_cpu:
            return cls(group=1, flat_team=1, elements=8192, flat_elements=256)
        return cls(group=256, flat_team=4, elements=4096, flat_elements=64)


@dataclass(frozen=True)
class PoolingTuning:
    """generic/pooling.cl."""

    group: int
    elements: int = 4096

    @classmethod
    def default(cls, device: Device) -> "PoolingTuning":
        return cls(group=1 if device.is_cpu else 256)
