"""The predictor's hidden state at each bar, without a look into the future.

Normalising a whole series at once would leak its later prices into every row. So bars go in
blocks, each normalised by the statistics of the bars up to its first one:

    window   |------- statistics -------|
                                       |--- block ---|
"""

import numpy as np
from numpy.typing import NDArray

import rmat_cl as rc

from ..forecasting.history import History
from ..forecasting.inputs import check_count
from .model import Kronos
from .tokenizer import KronosTokenizer
from .windows import Scaling, time_stamps

BATCH_TOKENS = 4096


def embed_history(
    tokenizer: KronosTokenizer,
    model: Kronos,
    history: History,
    context: int,
    clip: float,
    stride: int,
) -> NDArray[np.float32]:
    """The hidden state at each bar, [bars, d_model].

    Args:
        tokenizer: Turns the bars into tokens.
        model: The predictor.
        history: The bars.
        context: The length of a window.
        clip: The limit of a normalised value.
        stride: The length of a block.
    """
    check_count("the stride", stride)
    if stride > context // 2:
        raise ValueError(
            f"the stride can be at most half the context, {context // 2}, not {stride}"
        )
    count = len(history)
    # The first blocks double in length, since statistics of a few bars go stale at once.
    doubling = [0, *(1 << power for power in range((stride - 1).bit_length()))]
    starts = [start for start in [*doubling, *range(stride, count, stride)] if start < count]
    blocks = list(zip(starts, [*starts[1:], count], strict=True))
    stamps = time_stamps(history.clock)

    states = np.empty((count, model.d_model), np.float32)
    # Every batch has one shape, so that appending bars does not even change earlier rows' rounding.
    size = max(1, BATCH_TOKENS // context)
    for batch in (blocks[first : first + size] for first in range(0, len(blocks), size)):
        # Both networks are causal, so the zeros after a short window change nothing.
        bars = np.zeros((size, context, tokenizer.d_in), np.float32)
        times = np.zeros((size, context, stamps.shape[-1]), np.int32)
        firsts = [max(0, start + stride - context) for start, _ in batch]
        for row, (first, (start, stop)) in enumerate(zip(firsts, batch, strict=True)):
            window = history.values[None, :, first:stop]
            scaling = Scaling.unit_free(window[..., : start + 1 - first])
            bars[row, : stop - first] = scaling.normalise(window, clip)[0]
            times[row, : stop - first] = stamps[first:stop]
        with rc.no_grad():
            s1, s2 = tokenizer.encode(rc.tensor(bars, device=model.device), half=True)
            hidden = model.hidden_states(s1, s2, rc.tensor(times, device=model.device)).numpy()
        for row, (first, (start, stop)) in enumerate(zip(firsts, batch, strict=True)):
            states[start:stop] = hidden[row, start - first : stop - first]
    return states
