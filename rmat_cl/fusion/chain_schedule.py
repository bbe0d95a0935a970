"""Which kernel a chain becomes, and how that goes through its tokens.

narrow, on NVIDIA   in registers, with products on tensor cores        fusion/chain_fragments.cl
wide, on NVIDIA     in local memory, with large maps on tensor cores   fusion/chain.cl
anything else       in local memory, or on a CPU's stack               fusion/chain.cl
"""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from typing import Any

from ..launch.grid import GPU_LANES, round_up
from ..launch.tuning.chain import ChainTuning, FragmentTuning, WideChainTuning
from ..runtime.device import Device
from .chain_fragments import fragment_plan, suits_fragments
from .chain_program import Chain, Program, backward_program, forward_program

MAX_TENSORS = 56  # a kernel's arguments may be limited to 1,024 bytes
_ROW_PADDING = 4  # floats, as in chain.cl's PITCH
_SPARE_FLOATS = 64  # of local memory, for alignment and for what the driver adds


@dataclass(frozen=True)
class Schedule:
    """How one chain runs on one device.

    Attributes:
        numbers: Those of its kind.
        tokens: What a work-group takes at a time.
        large: The weights that go from global memory straight to tensor cores, by number.
    """

    numbers: ChainTuning | FragmentTuning | WideChainTuning
    tokens: int
    large: frozenset[int] = frozenset()

    def template(
        self, device: Device, chain: Chain, program: Program
    ) -> tuple[str, dict[str, Any]]:
        """The kernel's file, and the values that are this schedule's own."""
        numbers = self.numbers
        if isinstance(numbers, FragmentTuning):
            is_backward = bool(program.reached_parameters)
            return "fusion/chain_fragments.cl", {
                "group": 2 * self.tokens,  # a warp takes 16
                "plan": fragment_plan(chain, program, numbers, self.tokens, device.local_bytes),
                "max_registers": None if is_backward else numbers.forward_registers,
            }
        return "fusion/chain.cl", {
            "group": numbers.group,
            "program": program,
            "tokens": self.tokens,
            "numbers": numbers,
            "large": self.large,
            "copy_starts": parameter_starts(chain, self.large),
        }


def spare_tensors(chain: Chain) -> int:
    """How many more a kernel could take than it does when each gradient is one term."""
    taken = len(chain.parameter_sizes) + 2 * len(chain.input_widths) + len(chain.outputs) + 1
    return MAX_TENSORS - taken


@functools.cache
def parameter_starts(chain: Chain, left_out: frozenset[int] = frozenset()) -> tuple[int, ...]:
    """Where each parameter lies among them all, aligned for wide stores; and their end."""
    numbered = enumerate(chain.parameter_sizes)
    sizes = (0 if number in left_out else round_up(size, GPU_LANES) for number, size in numbered)
    return tuple(itertools.accumulate(sizes, initial=0))


@functools.cache
def schedule_of(device: Device, numbers: ChainTuning, chain: Chain) -> Schedule | None:
    """None if the chain is too wide for one kernel, or has a value that it does not use."""
    inputs = len(chain.input_widths)
    used = {*chain.outputs, *(value for step in chain.steps for value in step.values)}
    if len(used) < inputs + len(chain.steps) or spare_tensors(chain) < 0:
        return None
    backward = backward_program(chain, (True,) * inputs, (1,) * len(chain.outputs))
    rows = max(backward.scratch_rows, forward_program(chain).scratch_rows)
    if (narrow := numbers.fragments) and suits_fragments(chain, narrow, rows):
        for tokens in narrow.tile_tokens:
            if fragment_plan(chain, backward, narrow, tokens, device.local_bytes):
                return Schedule(narrow, tokens)

    def fits(schedule: Schedule) -> bool:
        if device.is_cpu:
            return rows <= numbers.max_scratch_rows
        copied = parameter_starts(chain, schedule.large)[-1]
        floats = rows * (schedule.tokens + _ROW_PADDING) + copied + _SPARE_FLOATS
        return 4 * floats <= device.local_bytes

    sizes = chain.parameter_sizes
    candidates = []
    if (wide := numbers.wide) and sum(sizes) <= wide.max_weights:
        weights = (step.weight for step in chain.steps if step.op == "linear")
        if large := frozenset(number for number in weights if sizes[number] >= wide.min_weights):
            candidates += [Schedule(wide, tokens, large) for tokens in wide.tile_tokens]
    if sum(sizes) <= numbers.max_weights:
        candidates += [Schedule(numbers, tokens) for tokens in numbers.tile_tokens]
    return next(filter(fits, candidates), None)
