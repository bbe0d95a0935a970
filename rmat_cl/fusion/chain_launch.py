"""Planning and launching a chain's kernels (kernels/fusion/chain.cl). It knows no autograd."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ..launch.elementwise import add_all
from ..launch.fallback import with_fallback
from ..launch.grid import ceil_div
from ..launch.tuning import tuning
from ..launch.tuning.chain import ChainTuning
from ..ops.linear import as_matrix, dense_rows
from ..runtime.device import Device
from ..runtime.kernel import Kernel, kernel
from ..tensor import Tensor, allocate, dense_strides
from .chain_program import Chain, Program, backward_program, forward_program

MAX_TENSORS = 56  # a kernel's arguments may be limited to 1,024 bytes
_ROW_PADDING = 4  # floats, as in the kernel's PITCH
_SPARE_FLOATS = 64  # of local memory, for alignment and for what the driver adds


def tile_tokens(device: Device, chain: Chain) -> int:
    """How many tokens a work-group takes at a time; 0 if the chain does not fit one kernel."""
    return _tile_tokens(device, tuning(device).chain, chain)


def _tensors(chain: Chain) -> int:
    """The most that a kernel takes, if each gradient is one term."""
    return len(chain.parameter_sizes) + 2 * len(chain.input_widths) + len(chain.outputs) + 1


@functools.cache
def _tile_tokens(device: Device, numbers: ChainTuning, chain: Chain) -> int:
    inputs = len(chain.input_widths)
    outputs = len(chain.outputs)
    weights = sum(chain.parameter_sizes)
    used = {*chain.outputs, *(value for step in chain.steps for value in step.values)}
    has_unused = len(used) < inputs + len(chain.steps)
    if has_unused or weights > numbers.max_weights or _tensors(chain) > MAX_TENSORS:
        return 0
    backward = backward_program(chain, (True,) * inputs, (1,) * outputs)
    rows = max(backward.scratch_rows, forward_program(chain).scratch_rows)

    def fits(tokens: int) -> bool:
        if device.is_cpu:
            return rows <= numbers.max_scratch_rows
        floats = rows * (tokens + _ROW_PADDING) + weights + _SPARE_FLOATS
        return 4 * floats <= device.local_bytes

    return next(filter(fits, numbers.tile_tokens), 0)


@functools.cache
def _kernel(
    device: Device,
    numbers: ChainTuning,
    chain: Chain,
    program: Program,
    name: str,
    written: tuple[str, ...],
    read: tuple[str, ...],
) -> Kernel:
    return kernel(
        "fusion/chain.cl",
        name,
        device=device,
        group=numbers.group,
        program=program,
        tokens=_tile_tokens(device, numbers, chain),
        max_outputs=numbers.max_outputs,
        starts=tuple(itertools.accumulate(chain.parameter_sizes, initial=0)),
        written=written,
        read_tensors=read,
    )


def _as_rows(x: Tensor) -> Tensor:
    return dense_rows(as_matrix(x.detach()))


class ChainGradients(NamedTuple):
    """A gradient, or None, for each input; and each parameter's, as parts still to be summed."""

    inputs: list[Tensor | None]
    parameters: list[Tensor | None]


class ChainCall:
    """One call of a chain: its operands, as the kernels take them."""

    def __init__(
        self, chain: Chain, name: str, inputs: Sequence[Tensor], weights: Sequence[Tensor]
    ) -> None:
        self.chain = chain
        self.name = name
        self.device = inputs[0].device
        self.numbers = tuning(self.device).chain
        self.leading = inputs[0].shape[:-1]
        self.rows = math.prod(self.leading)
        self.inputs = {f"input{number}": _as_rows(x) for number, x in enumerate(inputs)}
        self.weights = {f"parameter{number}": x for number, x in enumerate(weights)}

    def _tiles(self, numbers: ChainTuning) -> int:
        return ceil_div(self.rows, _tile_tokens(self.device, numbers, self.chain))

    def _launch(
        self,
        numbers: ChainTuning,
        program: Program,
        name: str,
        groups: int,
        terms: Tensor | None,
        written: dict[str, Tensor],
        read: dict[str, Tensor],
    ) -> None:
        run = _kernel(self.device, numbers, self.chain, program, name, tuple(written), tuple(read))
        strides = {f"{key}_stride": x.strides[0] for key, x in read.items()}
        run(groups, terms=terms, **written, **read, **strides, **self.weights, rows=self.rows)

    def _allocate(self, width: int) -> Tensor:
        return allocate((*self.leading, width), self.device)

    def forward(self) -> list[Tensor]:
        """The chain's outputs."""
        return with_fallback(self._forward, self.numbers)

    def backward(
        self, gradients: Sequence[Sequence[Tensor]], wanted: tuple[bool, ...]
    ) -> ChainGradients:
        """The gradients of the `wanted` inputs and the parameters, from each output's terms."""
        spare = MAX_TENSORS - _tensors(self.chain)
        most = min(self.numbers.max_terms, 1 + spare // len(gradients))
        gradients = [terms if len(terms) <= most else [add_all(terms)] for terms in gradients]
        return with_fallback(self._backward, self.numbers, gradients, wanted)

    def _forward(self, numbers: ChainTuning) -> list[Tensor]:
        widths = self.chain.widths
        outputs = [self._allocate(widths[value]) for value in self.chain.outputs]
        groups = min(self._tiles(numbers), numbers.forward_groups_per_unit * self.device.units)
        written = {f"output{number}": y for number, y in enumerate(outputs)}
        program = forward_program(self.chain)
        self._launch(numbers, program, self.name, groups, None, written, self.inputs)
        return outputs

    def _backward(
        self, numbers: ChainTuning, gradients: Sequence[Sequence[Tensor]], wanted: tuple[bool, ...]
    ) -> ChainGradients:
        chain = self.chain
        tiles = self._tiles(numbers)
        max_groups = numbers.backward_groups_per_unit * self.device.units
        groups = ceil_div(tiles, ceil_div(tiles, max_groups))
        terms = allocate((groups, sum(chain.parameter_sizes)), self.device)
        program = backward_program(chain, wanted, tuple(map(len, gradients)))
        to_inputs = {n: self._allocate(chain.input_widths[n]) for n in program.reached_inputs}
        written = {f"output{number}": dx for number, dx in to_inputs.items()}
        given = {
            f"gradient{number}_{term}": _as_rows(g)
            for number, gradient in enumerate(gradients)
            for term, g in enumerate(gradient)
        }
        read = self.inputs | given
        self._launch(numbers, program, f"{self.name}_backward", groups, terms, written, read)

        to_parameters: list[Tensor | None] = []
        start = 0
        for number, weight in enumerate(self.weights.values()):
            strides = terms.strides[0], *dense_strides(weight.shape)
            parts = terms.restride((groups, *weight.shape), strides, start)
            to_parameters.append(parts if number in program.reached_parameters else None)
            start += chain.parameter_sizes[number]
        return ChainGradients([to_inputs.get(n) for n in range(len(wanted))], to_parameters)
