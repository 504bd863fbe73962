"""What replay, advise, recall and summary share: they are the benchmark on a scripted workload."""

from collections.abc import Collection
from typing import Annotated, Literal

from pydantic import Field

from cachebench.errors import InputError
from cachebench.settings.base import Group, Positive, setting
from cachebench.settings.prices import PriceSettings
from cachebench_cli.run_options import RunOptions

Size = Literal["small", "mid", "large", "xl", "xxl"]

# Each use measures afresh: their conversations are short, and they have no --results to resume from.
DEFAULTS = {"strategies": "none,truncation,context_window,context_window_aggressive", "repeats": 1, "fresh": True}
_SHARED = {
    *("provider", "strategies", "repeats", "concurrency", "max_spend", "context_window", "max_output_tokens"),
    *("tokenizer", "temperature", "no_temperature", "request_timeout", "retry_delay", "prefect", "dry_run", "format"),
}
PRICES = {name for name in PriceSettings.model_fields if not name.startswith("summarizer")}


class Transcript(Group):
    """Transcript."""

    response_max_tokens: Positive = setting(16, "Cap on each answer, which is discarded.")
    turn_delay: Annotated[float, Field(ge=0)] = setting(0.0, "Seconds between turns.")
    out: str = setting("cachebench-results", "Folder for the results.", common=True)


def all_but(*kept: str) -> Collection[str]:
    """Return the settings of a full run that a preset does not take."""
    return set(RunOptions.model_fields) - _SHARED - set(kept)


def refuse_unscripted(strategies: Collection[str], *, summarizer_allowed: bool = False) -> None:
    """Refuse strategies that depend on what the model writes, since a scripted conversation discards its replies."""
    from cachebench.strategies.catalog import choose

    for entry in choose(list(strategies)):
        summarises = entry.summarizer and (not summarizer_allowed or entry.name == "user_summary_anchored")
        if entry.recall or summarises:
            raise InputError(f"{entry.name} cannot run on this scripted conversation: use `cachebench live` for it.")
