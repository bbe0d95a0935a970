"""What a result shows, in words."""

from collections.abc import Mapping
from typing import Any

MAX_RANDOM_AS_GOOD = 0.05


def shows_edge(figures: Mapping[str, Any]) -> bool:
    """Whether a gain is more than chance, and more than the same exposure at other times."""
    return bool(
        figures["sharpe_interval"][0] > 0
        and figures["timing_interval"][0] > 0
        and figures.get("random_as_good", 0) <= MAX_RANDOM_AS_GOOD
    )


def describe_evidence(figures: Mapping[str, Any]) -> str:
    """The verdict on a result's `sharpe_interval`, `timing_interval` and `random_as_good`."""
    low, high = figures["sharpe_interval"]
    if high < 0:
        return "The loss is unlikely to be chance: the Sharpe ratio's 95% interval lies below zero."
    if low <= 0:
        return (
            "This result cannot be told from chance: the Sharpe ratio's 95% interval includes zero."
        )
    if shows_edge(figures):
        rival = "at other times" if "random_as_good" in figures else "held throughout"
        return (
            "The gain is unlikely to be chance: the Sharpe ratio's 95% interval lies above zero, "
            f"and it beats the same exposure {rival}."
        )
    low, high = figures["timing_interval"]
    text = (
        "This gain is no edge, as it cannot be told from the market's drift: against the same "
        f"exposure held throughout, the Sharpe ratio's 95% interval is {low:.2f} to {high:.2f}"
    )
    if "random_as_good" in figures:
        text += f", and {figures['random_as_good']:.0%} of random passes did as well"
    return f"{text}."
