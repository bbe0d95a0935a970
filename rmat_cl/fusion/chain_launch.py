"""Planning and launching a chain's kernels (kernels/fusion/chain*.cl). It knows no autograd."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..launch.elementwise import add_all
from ..launch.fallback import with_fallback
from ..launch.grid import GPU_LANES, ceil_div
from ..launch.tuning import tuning
from ..launch.tuning.chain import ChainTuning
from ..ops.linear import as_matrix, dense_rows
from ..runtime.device import Device
from ..runtime.errors import LimitError
from ..runtime.kernel import Kernel, kernel
from ..tensor import Tensor, allocate, dense_strides
from .chain_program import Chain, Program, backward_program, forward_program
from .chain_schedule import Schedule, parameter_starts, schedule_of, spare_tensors


def fits_one_kernel(device: Device, chain: Chain) -> bool:
    """Whether the chain is narrow enough, and uses all its values."""
    return schedule_of(device, tuning(device).chain, chain) is not None


@functools.cache
def _kernel(
    device: Device,
    schedule: Schedule,
    chain: Chain,
    program: Program,
    name: str,
    written: tuple[str, ...],
    read: tuple[str, ...],
    aligned: bool,
) -> Kernel:
    template, values = schedule.template(device, chain, program)
    return kernel(
        template,
        name,
        device=device,
        sizes=chain.parameter_sizes,
        starts=parameter_starts(chain),
        written=written,
        read_tensors=read,
        aligned=aligned,
        **values,
    )


def _are_aligned(tensors: Iterable[Tensor | None]) -> bool:
    """Whether each matrix whose rows are whole vectors can be read a vector at a time."""
    matrices = (x for x in tensors if x is not None and x.ndim == 2 and x.shape[1] % GPU_LANES == 0)
    return all(math.gcd(x.offset, x.strides[0]) % GPU_LANES == 0 for x in matrices)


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

    def _schedule(self, numbers: ChainTuning) -> Schedule:
        schedule = schedule_of(self.device, numbers, self.chain)
        if schedule is None:
            raise LimitError(f"{self.device.name} refuses every kernel that {self.name} fits in")
        return schedule

    def _groups(self, numbers: ChainTuning, backward: bool) -> int:
        """As few as take the tiles in the same number of rounds as the most that may run."""
        schedule = self._schedule(numbers)
        own = schedule.numbers
        per_unit = own.backward_groups_per_unit if backward else own.forward_groups_per_unit
        tiles = ceil_div(self.rows, schedule.tokens)
        return ceil_div(tiles, ceil_div(tiles, per_unit * self.device.units))

    def _launch(
        self,
        numbers: ChainTuning,
        program: Program,
        name: str,
        groups: int,
        terms: Tensor | None,
        written: dict[str, Tensor],
        read: Mapping[str, Tensor | None],
    ) -> None:
        schedule = self._schedule(numbers)
        aligned = self.device.has_ptx and _are_aligned([*read.values(), *self.weights.values()])
        keys = tuple(written), tuple(read)
        run = _kernel(self.device, schedule, self.chain, program, name, *keys, aligned)
        strides = {f"{key}_stride": 0 if x is None else x.strides[0] for key, x in read.items()}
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
        spare = spare_tensors(self.chain)
        most = min(self.numbers.max_terms, 1 + spare // len(gradients))
        # Empty places let layers that get different numbers of terms share a kernel.
        fewest = min(most, self.numbers.max_terms // len(gradients))
        places: list[list[Tensor | None]] = []
        for terms in gradients:
            taken = terms if len(terms) <= most else [add_all(terms)]
            places.append([*map(_as_rows, taken), *[None] * (fewest - len(taken))] if terms else [])
        return with_fallback(self._backward, self.numbers, places, wanted)

    def _forward(self, numbers: ChainTuning) -> list[Tensor]:
        widths = self.chain.widths
        outputs = [self._allocate(widths[value]) for value in self.chain.outputs]
        groups = self._groups(numbers, backward=False)
        written = {f"output{number}": y for number, y in enumerate(outputs)}
        program = forward_program(self.chain)
        self._launch(numbers, program, self.name, groups, None, written, self.inputs)
        return outputs

    def _backward(
        self, numbers: ChainTuning, gradients: list[list[Tensor | None]], wanted: tuple[bool, ...]
    ) -> ChainGradients:
        chain = self.chain
        groups = self._groups(numbers, backward=True)
        starts = parameter_starts(chain)
        terms = allocate((groups, starts[-1]), self.device)
        # On a GPU a needless gradient costs little, and a kernel without it seconds to compile.
        computed = wanted if self.device.is_cpu else (any(wanted),) * len(wanted)
        program = backward_program(chain, computed, tuple(map(len, gradients)))
        to_inputs = {n: self._allocate(chain.input_widths[n]) for n in program.reached_inputs}
        written = {f"output{number}": dx for number, dx in to_inputs.items()}
        given = {
            f"gradient{number}_{term}": g
            for number, gradient in enumerate(gradients)
            for term, g in enumerate(gradient)
        }
        read = self.inputs | given
        self._launch(numbers, program, f"{self.name}_backward", groups, terms, written, read)

        to_parameters: list[Tensor | None] = []
        for number, weight in enumerate(self.weights.values()):
            strides = terms.strides[0], *dense_strides(weight.shape)
            parts = terms.restride((groups, *weight.shape), strides, starts[number])
            to_parameters.append(parts if number in program.reached_parameters else None)
        found = [to_inputs.get(n) if is_wanted else None for n, is_wanted in enumerate(wanted)]
        return ChainGradients(found, to_parameters)
