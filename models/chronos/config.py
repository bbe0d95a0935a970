"""What a Chronos-2 checkpoint's config.json says."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from ..forecasting.checkpoints import Shapes
from ..runs.validation import one_line_errors

OTHER_KIND = "is it another kind of model?"

Size = Annotated[int, Field(ge=1, le=65536)]
Count = Annotated[int, Field(ge=1, le=1024)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Level = Annotated[float, Field(gt=0, lt=1)]


class _Section(BaseModel):
    # Keys that only upstream reads are kept for saving.
    model_config = ConfigDict(extra="allow", strict=True)


class SeriesConfig(_Section):
    """How series are cut into patches, and which quantiles come out."""

    context_length: Size
    input_patch_size: Count
    input_patch_stride: Count
    output_patch_size: Count
    max_output_patches: Count = 1
    quantiles: Annotated[list[Level], Field(min_length=1, max_length=1024)]
    time_encoding_scale: Positive | None = None  # by default the context's length
    use_arcsinh: bool = False
    use_reg_token: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.input_patch_size == self.input_patch_stride == self.output_patch_size:
            raise ValueError("the patches' sizes and stride must be equal")
        if any(low >= high for low, high in pairwise(self.quantiles)):
            raise ValueError("the quantiles must rise")
        return self


class Config(_Section):
    """The network's sizes."""

    d_model: Size
    d_kv: Annotated[int, Field(ge=2, le=1024, multiple_of=2)]
    d_ff: Size
    num_layers: Count
    num_heads: Count
    layer_norm_epsilon: Positive = 1e-6
    rope_theta: Positive = 10000.0
    feed_forward_proj: Literal["relu"] = "relu"
    dense_act_fn: Literal["relu"] = "relu"
    chronos_config: SeriesConfig

    def sizes(self) -> dict[str, int]:
        """Those that `sizes_from` reads off a checkpoint's tensors."""
        patch = self.chronos_config.input_patch_size
        return {
            "d_model": self.d_model,
            "d_ff": self.d_ff,
            "num_layers": self.num_layers,
            "num_heads * d_kv": self.num_heads * self.d_kv,
            "input_patch_size": patch,
            "quantiles * output_patch_size": len(self.chronos_config.quantiles) * patch,
        }


def sizes_from(shapes: Shapes) -> dict[str, int]:
    """The sizes that a checkpoint's tensors settle."""
    first_layer = shapes["input_patch_embedding.hidden_layer.weight"]
    return {
        "d_model": shapes["shared.weight"][1],
        "d_ff": first_layer[0],
        "num_layers": sum(name.endswith(".mlp.wi.weight") for name in shapes),
        "num_heads * d_kv": shapes["encoder.block.0.layer.0.self_attention.q.weight"][0],
        "input_patch_size": first_layer[1] // 3,
        "quantiles * output_patch_size": shapes["output_patch_embedding.output_layer.weight"][0],
    }


def checked(config: Mapping[str, Any]) -> Config:
    """The config as a record, or a ValueError that names the first wrong key."""
    if "chronos_config" not in config:
        raise ValueError(f"the config has no chronos_config; {OTHER_KIND}")
    with one_line_errors():
        return Config.model_validate(config)
