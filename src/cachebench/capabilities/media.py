"""User-turn summaries over turns that carry an image and a PDF."""

from collections.abc import Mapping, Sequence
from typing import Any

from agent_framework import EXCLUDED_KEY, ChatResponse, Content, Message, included_token_count

from cachebench.buffered_client import BufferedClient
from cachebench.capabilities.outcome import Outcome
from cachebench.prompts.tokens import get_tokenizer
from cachebench.reference.media import media
from cachebench.settings.capabilities import CapabilitySettings
from cachebench.settings.experiment import CellSettings
from cachebench.strategies import hooks
from cachebench.strategies.context import context_for
from cachebench.strategies.maf.library import maf
from cachebench.strategies.maf.specs.user_summary import user_summary
from cachebench.workloads.filler import Writer
from cachebench_agent.strategy import StrategyContext

_SIZES = {"context_window": 2000, "max_output_tokens": 1000, "max_summary_input_tokens": 5000}
_EAGER = {"user_trigger_fraction": 0.01, "user_min_band_share": 0.0}
EXCLUDED = {
    "media_preserve": ["later"],
    "media_describe": ["image", "pdf", "later"],
    "media_decline": [],
    "media_select_pdf": ["pdf", "later"],
}


class _Summarizer(BufferedClient):
    def __init__(self) -> None:
        super().__init__()
        self.inputs: list[str] = []

    async def respond(self, messages: Sequence[Message], options: Mapping[str, Any], stream: bool) -> ChatResponse:
        self.inputs.append(messages[-1].text)
        return ChatResponse(messages=[Message("assistant", ["The user sent some background."])])


async def run_media(scenario: str, options: CapabilitySettings) -> Outcome:
    profile, expected = scenario.removeprefix("media_"), EXCLUDED[scenario]
    settings = CellSettings.model_validate(
        _SIZES | _EAGER | {"media_profile": profile, "media_tokens": options.media_tokens}
    )
    summarizer, turns = _Summarizer(), _turns()
    context = context_for(settings, summarizer)
    messages, parts = list(turns.values()), _parts(turns)
    tokens_before = _tokens(context, messages)
    changed = await user_summary(context)(messages)
    excluded = [name for name, turn in turns.items() if turn.additional_properties.get(EXCLUDED_KEY)]
    read = "\n".join(summarizer.inputs)

    def described(media_type: str) -> bool:
        return hooks.DESCRIPTION.format(media_type=media_type) in read

    dearer = context_for(settings.model_copy(update={"media_tokens": options.media_tokens + 7}), summarizer)
    checks = {
        "excluded_turns": excluded == expected,
        "compaction_triggered": changed == bool(expected),
        "anchors_retained": not {"head", "tail"} & set(excluded),
        "source_parts_unchanged": _parts(turns) == parts,
        "description_input": described("application/pdf") == ("pdf" in expected),
        "image_description_input": described("image/png") == ("image" in expected),
        "estimated_media_cost": _tokens(dearer, list(_turns().values())) - tokens_before == 2 * 7,
    }
    if profile in ("preserve", "select_pdf"):
        checks["rejected_media_preserved"] = maf.is_preserved(turns["image"])
    selector = {"selector": "host"} if profile == "select_pdf" else {}
    tuning = _EAGER | {"media_profile": profile} | selector
    observations = {
        "tokens_before": tokens_before,
        "tokens_after": included_token_count(messages),
        "excluded": excluded,
    }
    observations |= {"message_ids": [message.message_id for message in messages], "summarizer_input": summarizer.inputs}
    return Outcome(
        {"strategy": "user_summary_anchored", **_SIZES, "compaction": tuning, **selector},
        observations | selector,
        checks,
    )


def _turns() -> dict[str, Message]:
    contents: dict[str, list[Content | str]] = {
        "head": ["Let us begin."],
        "image": ["Here is a picture.", media("image")],
        "pdf": ["Here is a document.", media("pdf")],
        "later": [Writer("media", get_tokenizer("estimator")).characters(2000)],
        "tail": ["What next?"],
    }
    return {name: Message("user", parts, message_id=name) for name, parts in contents.items()}


def _parts(turns: Mapping[str, Message]) -> list[dict[str, Any]]:
    return [part.to_dict() for turn in turns.values() for part in turn.contents]


def _tokens(context: StrategyContext, messages: Sequence[Message]) -> int:
    assert isinstance(context.tokenizer, maf.MediaTokenEstimator)
    return sum(map(context.tokenizer.count_message_tokens, messages))
