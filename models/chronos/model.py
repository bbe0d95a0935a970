"""Chronos-2 (Ansari et al., arXiv 2510.15821): series in, quantiles of their coming steps out."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

import rmat_cl as rc
from rmat_cl import Tensor, nn

from ..forecasting import checkpoints
from ..forecasting.checkpoints import Source
from ..forecasting.history import Floats
from ..forecasting.inputs import check_count
from ..forecasting.predictions import quantiles_at
from .config import OTHER_KIND, checked, sizes_from
from .layers import Encoder, PatchMap
from .series import Scaling, patches_of, pooled

PUBLISHED = "amazon/chronos-2"
SEPARATOR = 1  # the row of `shared` that stands between the past and the future
SCENARIO_LEVELS = np.arange(1, 10) / 10  # past one pass, each of these continues as if it came true
DEVICE_SHARE = 8  # a batch takes at most this part of the device's memory
CPU_BATCH_BYTES = 128 << 20  # larger batches are no faster on a CPU


class Chronos2(nn.Module):
    """An encoder over patches of steps, with attention along time and across a group of series.

    Args:
        config: The keys of a checkpoint's config.json; config.py has those that count.
    """

    def __init__(self, /, **config: Any) -> None:
        super().__init__()
        sizes = checked(config)
        series = sizes.chronos_config
        self.config = config
        self._sizes = sizes
        self._series = series
        self.patch_size = series.input_patch_size
        self.quantile_levels = tuple(series.quantiles)
        self.max_context = series.context_length
        self.one_pass_horizon = series.max_output_patches * self.patch_size
        self.max_horizon = max(self.max_context, self.one_pass_horizon)

        self.shared = nn.Embedding(1 + series.use_reg_token, sizes.d_model)
        self.input_patch_embedding = PatchMap(3 * self.patch_size, sizes.d_ff, sizes.d_model)
        self.encoder = Encoder(sizes)
        outputs = len(self.quantile_levels) * self.patch_size
        self.output_patch_embedding = PatchMap(sizes.d_model, sizes.d_ff, outputs)

    @classmethod
    def from_pretrained(
        cls, source: Source = PUBLISHED, *, revision: str | None = None, **hub_options: Any
    ) -> Self:
        """Load a checkpoint folder or a hub name.

        Args:
            source: The folder or the name.
            revision: A branch, tag or commit on the hub.
            hub_options: For `huggingface_hub.hf_hub_download`, such as `cache_dir`, `token` or
                `local_files_only`.
        """
        folder = checkpoints.locate(source, revision, **hub_options)
        stated, arrays = checkpoints.read_folder(folder)
        with checkpoints.loading(source, cls):
            checkpoints.settled_sizes(sizes_from, arrays, checked(stated).sizes(), OTHER_KIND)
            with nn.uninitialized():
                network = cls(**stated)
            checkpoints.fill(network, arrays)
        return network

    def save_pretrained(self, folder: Source) -> None:
        """Write config.json and model.safetensors into `folder`, as upstream does."""
        checkpoints.write_folder(folder, self.config, self)

    @property
    def device(self) -> rc.Device:
        """Where the weights are."""
        return next(self.parameters()).device

    def forward(self, patches: Tensor, future: int) -> Tensor:
        """Normalised quantiles [series, groups, future * patch_size, levels].

        Args:
            patches: [series, groups, patches, 3 * patch_size], as `series.patches_of` gives them.
            future: How many of them, at the end, are to be forecast.
        """
        series, groups, count, _ = patches.shape
        past = count - future
        x = self.input_patch_embedding(patches)
        if self._series.use_reg_token:
            row = self.shared(rc.full((1,), SEPARATOR, dtype=rc.int32, device=x.device))
            x = rc.cat([x[:, :, :past], row.expand(series, groups, 1, -1), x[:, :, past:]], 2)
        is_empty = patches[:, :, :past, -self.patch_size :].sum(-1) == 0
        key_bias = x.new_zeros(x.shape[:3])
        key_bias[:, :, :past] = key_bias[:, :, :past].masked_fill(is_empty, -np.inf)
        y: Tensor = self.output_patch_embedding(self.encoder(x, key_bias, x.shape[2] - future))
        return y.unflatten(-1, (-1, self.patch_size)).mT.flatten(2, 3)

    def predict_quantiles(self, context: ArrayLike, horizon: int) -> Floats:
        """The model's raw quantiles, [groups, series, horizon, levels], in the series' units.

        Args:
            context: [groups, series, steps], with NaN for gaps. The series of a group inform each
                other, and groups do not. Only the last `max_context` steps are read.
            horizon: Steps to forecast, up to `max_horizon`. Past `one_pass_horizon` the model
                reads its own forecasts.
        """
        context = np.asarray(context, np.float64)
        if context.ndim != 3 or not all(context.shape[1:]):
            raise ValueError(f"expected a context [groups, series, steps], got {context.shape}")
        check_count("the horizon", horizon)
        if horizon > self.max_horizon:
            raise ValueError(f"a horizon of {horizon} is past the limit of {self.max_horizon}")
        context = context[..., -self.max_context :]
        if np.isinf(context).any():
            raise ValueError("the context holds an infinite value; mark a gap with NaN")
        first = self._one_pass(context, horizon)
        if horizon <= self.one_pass_horizon:
            return first
        later = self._continued(context, first, horizon - self.one_pass_horizon)
        return np.concatenate([first, *later], 2)

    def _continued(self, context: Floats, latest: Floats, horizon: int) -> list[Floats]:
        """The passes after `latest`. Each continues nine scenarios, and pools their forecasts."""
        levels = np.array(self.quantile_levels)
        scenarios = np.broadcast_to(context, (len(SCENARIO_LEVELS), *context.shape))
        passes = []
        for remaining in range(horizon, 0, -self.one_pass_horizon):
            outcomes = np.moveaxis(quantiles_at(SCENARIO_LEVELS, levels, latest), -1, 0)
            scenarios = np.concatenate([scenarios, outcomes], -1)[..., -self.max_context :]
            forecasts = np.stack(
                [self._one_pass(scenario, remaining) for scenario in scenarios], -2
            )
            latest = pooled(forecasts, levels, SCENARIO_LEVELS)
            passes.append(latest)
        return passes

    def _one_pass(self, context: Floats, horizon: int) -> Floats:
        """Quantiles of as much of the horizon as one pass gives, in batches that fit the device."""
        groups, series, steps = context.shape
        horizon = min(horizon, self.one_pass_horizon)
        future = rc.ceil_div(horizon, self.patch_size)
        size = self._batch_size(series, rc.ceil_div(steps, self.patch_size) + 1 + future)
        time_scale = self._series.time_encoding_scale or self.max_context
        quantiles = np.empty((groups, series, horizon, len(self.quantile_levels)))
        for first in range(0, groups, size):
            batch = context[first : first + size].swapaxes(0, 1)
            scaling = Scaling.of(batch, self._series.use_arcsinh)
            patches = patches_of(scaling.normalise(batch), self.patch_size, future, time_scale)
            with rc.no_grad():
                found = self(rc.tensor(patches, device=self.device), future).numpy()
            if not np.isfinite(found).all():
                raise FloatingPointError("the forecast is not finite: the model's weights overflow")
            restored = scaling.restore(found[:, :, :horizon].astype(np.float64))
            quantiles[first : first + size] = restored.swapaxes(0, 1)
        return quantiles

    def bytes_per_group(self, series: int, tokens: int) -> int:
        """An upper bound on the device memory that a group takes, at `tokens` for each series."""
        sizes = self._sizes
        widest = max(sizes.d_model, sizes.num_heads * sizes.d_kv)
        patch = self.patch_size * (3 + len(self.quantile_levels))
        return 4 * series * tokens * (3 * sizes.d_ff + 12 * widest + 3 * patch)

    def _batch_size(self, series: int, tokens: int) -> int:
        device = self.device
        each = self.bytes_per_group(series, tokens)
        if each > device.memory // 2:
            raise ValueError(
                f"a group of {series:,} series needs {each / 2**30:.1f} GB, over half of the "
                f"device's {device.memory / 2**30:.1f} GB; use fewer series or a shorter lookback"
            )
        budget = device.memory // DEVICE_SHARE
        return max(1, (min(budget, CPU_BATCH_BYTES) if device.is_cpu else budget) // each)
