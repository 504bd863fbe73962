"""Shortening a tool result that carries metadata and media."""

from typing import Any, cast

from agent_framework import Content, Message

from cachebench.capabilities.outcome import Outcome
from cachebench.prompts.prompt import flatten
from cachebench.prompts.tokens import get_tokenizer
from cachebench.reference.media import media
from cachebench.settings.capabilities import CapabilitySettings
from cachebench.settings.experiment import CellSettings
from cachebench.strategies.context import context_for
from cachebench.strategies.maf.specs.anchored import anchored
from cachebench.workloads.filler import Writer

PROFILES = {"result_preserve": "none", "result_rewrite": "preserve", "result_invalid": "invalid"}

_SIZES = {"context_window": 101_000, "max_output_tokens": 1000}
_TUNING = {"keep_head_groups": 0, "keep_tail_groups": 0, "keep_tokens": 100}
_ITEM_LABEL, _RESULT_LABEL = {"label": "confidential"}, {"origin": "archive"}


async def run_result(scenario: str, options: CapabilitySettings) -> Outcome:
    tuning = _TUNING | {"result_rewrite_profile": PROFILES[scenario]}
    strategy = anchored(context_for(CellSettings.model_validate(_SIZES | tuning), cast("Any", None)))
    result, original, error = _result(), _result(), None
    messages = [
        Message("assistant", [Content.from_function_call("1", "fetch", arguments="{}")]),
        Message("tool", [result]),
    ]
    try:
        await strategy(messages)
    except ValueError as raised:
        error = raised
    before, after = len(str(original.result)), len(str(result.result))
    texts = [item for item in result.items or () if item.type == "text"]
    checks = {
        "invalid_rewrite_rejected": (error is not None) == (scenario == "result_invalid"),
        "shortened_only_when_authorized": (after < before) == (scenario == "result_rewrite"),
        "item_metadata_retained": [dict(item.additional_properties) for item in texts] == [_ITEM_LABEL],
        "result_metadata_retained": _RESULT_LABEL.items() <= result.additional_properties.items(),
        "media_retained_in_order": _shape(result) == _shape(original),
    }
    if scenario == "result_rewrite":
        checks["wire_text_matches"] = flatten(messages)[-1].text == result.result
    else:
        checks["unchanged_result"] = result.to_dict() == original.to_dict()
    observations = {"characters_before": before, "characters_after": after, "raised": error and repr(error)}
    return Outcome({"strategy": "anchored", **_SIZES, "compaction": tuning}, observations, checks)


def _result() -> Content:
    text = Writer("result", get_tokenizer("estimator")).characters(18_000)
    link = Content.from_uri("https://example.invalid/chart.png", media_type="image/png")
    items = [link, Content.from_text(text, additional_properties=dict(_ITEM_LABEL)), media("image")]
    return Content.from_function_result("1", result=items, additional_properties=dict(_RESULT_LABEL))


def _shape(result: Content) -> list[object]:
    return ["text" if item.type == "text" else item.to_dict() for item in result.items or ()]
