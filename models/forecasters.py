"""Loading whichever forecaster a name or a folder holds."""

from .chronos import Chronos2Predictor
from .forecasting import Forecaster, checkpoints
from .forecasting.checkpoints import Source
from .kronos import KronosPredictor, hub


def load_forecaster(
    model: Source = hub.DEFAULT_MODEL, tokenizer: Source | None = None
) -> Forecaster:
    """A `KronosPredictor` or a `Chronos2Predictor`, by what the checkpoint's config says.

    Args:
        model: A folder or a hub name.
        tokenizer: Likewise, for a Kronos model that does not bring its own. Chronos-2 has none.
    """
    if model not in hub.PUBLISHED:
        folder = checkpoints.locate(model, None)
        config = folder / checkpoints.CONFIG
        if config.is_file() and "chronos_config" in checkpoints.read_json(config):
            return Chronos2Predictor.from_pretrained(folder)
    return KronosPredictor.from_pretrained(model, tokenizer)
