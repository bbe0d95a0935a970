"""NVIDIA's driver charges the host for each argument of each launch, and most for a buffer.

On an H100 a launch costs 6 µs, a buffer 0.4 µs and any other argument 0.07 µs. So there a kernel
takes all its numbers as one struct. And since most tensors lie in a few slabs, it has a few spare
buffers, which a bound launch lets several pointers share. Their own arguments are then null.
"""

import ctypes
import operator
import struct
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from ..program import Source
from .binding import BoundLaunch

MAX_SHARED = 4
_CODES = {"float": "f", "int": "i", "uint": "I", "long": "q", "ulong": "Q", "uchar": "?"}
_UINT = struct.Struct("I")


class Packing:
    """The packed signature of one kernel: its own buffers, the shared ones, and the struct.

    Values come as for any kernel: a buffer and an offset for each pointer, and the numbers.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.buffers: list[int] = []  # their places among the values
        fields: list[tuple[int, str]] = []  # each number's place and C type
        for parameter in source.parameters:
            if parameter.is_pointer:
                self.buffers.append(len(self.buffers) + len(fields))
            kind = "uint" if parameter.is_pointer else parameter.c_type
            fields.append((len(self.buffers) + len(fields), kind))
        self._fields = fields
        self.shared = min(len(self.buffers) // 2, MAX_SHARED)
        # The struct starts with each pointer's choice of a shared buffer, from 1, or 0 for its own.
        layout = "4x" * len(self.buffers)
        self.positions: dict[int, int] = {}  # of the numbers, in bytes
        for index, kind in fields:
            self.positions[index] = struct.calcsize(f"{layout}0{_CODES[kind]}")
            layout += _CODES[kind]
        self._struct = struct.Struct(f"{layout}0q")
        self._take = operator.itemgetter(*self.buffers + [index for index, _ in fields])
        self._spares = (None,) * self.shared
        self.types = [None] * (len(self.buffers) + self.shared)
        self.types.append(np.dtype((np.void, self._struct.size)))  # type: ignore[arg-type]

    def pack(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """The driver's arguments."""
        taken = self._take(values)
        count = len(self.buffers)
        return *taken[:count], *self._spares, self._struct.pack(*taken[count:])

    def text(self, group: int) -> str:
        """The text to compile."""
        members = [f"uint choice{index}_;" for index in self.buffers]
        members += [f"{kind} value{index}_;" for index, kind in self._fields]
        struct_type = (
            f"typedef struct __attribute__((aligned(8))) {{ {' '.join(members)} }} packed_;"
        )
        buffers = [f"own{index}_" for index in self.buffers]
        buffers += [f"shared{number}_" for number in range(1, self.shared + 1)]
        declarations = [*(f"global uchar *{name}" for name in buffers), "const packed_ given_"]
        statements = []
        for parameter, (index, _) in zip(self.source.parameters, self._fields, strict=True):
            value = f"given_.value{index}_"
            if parameter.is_pointer:
                choices = "".join(
                    f"given_.choice{index - 1}_ == {number} ? shared{number}_ : "
                    for number in range(1, self.shared + 1)
                )
                value = f"(global {parameter.c_type} *)({choices}own{index - 1}_) + {value}"
            statements.append(f"{parameter.declaration} = {value};")
        return self.source.rewritten(group, declarations, statements, struct_type)


class PackedLaunch(BoundLaunch):
    """A bound launch of a packed kernel. Indices are those of the values, as for any other."""

    def __init__(self, program: cl.Program, packing: Packing, values: Sequence[Any]) -> None:
        self._packing = packing
        packed = packing.pack(values)[-1]
        self._struct = ctypes.create_string_buffer(packed, len(packed))
        counts = Counter(values[index] for index in packing.buffers if values[index] is not None)
        self._shared = [buffer for buffer, _ in counts.most_common(packing.shared)]
        self._own: list[Any] = [None] * len(packing.buffers)
        spares = [None] * (packing.shared - len(self._shared))
        arguments = [*self._own, *self._shared, *spares, packed]
        super().__init__(program, packing.source.symbol, packing.types, arguments)
        for index in packing.buffers:
            self.set_buffer(index, values[index])

    def set_buffer(self, index: int, buffer: cl.Buffer | None) -> None:
        number = self._packing.buffers.index(index)
        choice = next((n for n, shared in enumerate(self._shared, 1) if shared is buffer), 0)
        own = None if choice else buffer
        if own is not self._own[number]:
            super().set_buffer(number, own)
            self._own[number] = own
        self._set_word(_UINT.size * number, choice)

    def set_uint(self, index: int, value: int) -> None:
        self._set_word(self._packing.positions[index], value)

    def _set_word(self, position: int, value: int) -> None:
        _UINT.pack_into(self._struct, position, value)
        self.set_bytes(len(self._packing.types) - 1, self._struct)
