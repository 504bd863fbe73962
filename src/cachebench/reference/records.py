"""Records written by maf-cachebench, schemas 2 to 24. What a schema lacks is unknown, not today's default."""

import hashlib
import json
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from cachebench.pricing.rates import Prices, Rates
from cachebench.records.schema import Amount, Cell, Ratio, Tokens
from cachebench.settings.base import Positive, Usd
from cachebench.settings.prices import PriceSettings

SCHEMAS = range(2, 25)

# What runs did before each of these became a setting. They are facts about old versions, not defaults.
_EARLIER_SETTINGS = {
    "keep_head_user_turns": 1,
    "keep_tail_user_turns": 1,
    "user_trigger_fraction": 0.8,
    "user_min_band_share": 0.0,
    "user_summary_mode": "recompact",
    "record_harder_attempts": 0,
    "chain_gain_fraction": 0.0,
}
_EARLIER_CONTROLS = {
    "persistence_scenario": "none",
    "media_profile": "none",
    "media_tokens": 1024,
    "result_rewrite_profile": "none",
}
_SHAPE = {"probe_repeats", "combined_repeats", "narration", "fact_placement", "tool_result_tokens", "tool_share"}
_SHAPE |= {"filler_turns", "filler_tokens", "tool_turns", "filler_tool_turns", "markers_per_tool", "workload"}


class _Lenient(BaseModel):
    model_config = ConfigDict(frozen=True, extra="ignore", allow_inf_nan=False)


class _Cell(_Lenient):
    provider: str
    model: str
    agent_kind: str
    context_window: Positive
    fill: Amount | None = None
    price_input: Usd
    price_cached: Usd
    price_output: Usd
    price_cache_write: Usd | None = None
    long_context_threshold: Positive | None = None
    price_long_input: Usd | None = None
    price_long_cached: Usd | None = None
    price_long_output: Usd | None = None
    price_long_cache_write: Usd | None = None
    probe_repeats: Tokens
    combined_repeats: Tokens | None = None
    min_correctness: Ratio = 0.9
    narration: str | None = None
    fact_placement: str | None = None
    tool_result_tokens: Tokens | None = None
    tool_share: Ratio = 0.0
    filler_turns: Tokens | None = None
    filler_tokens: Tokens | None = None
    tool_turns: Tokens | None = None
    filler_tool_turns: Tokens | None = None
    markers_per_tool: Tokens | None = None
    strategies: tuple[str, ...] = ()
    repeats: Tokens = 0
    workload: dict[str, Any] | None = None
    settings: dict[str, Any] | None = None
    plan: dict[str, Any] | None = None


class ImportedRecord(_Lenient):
    """One seed. Its token counts are totals, so it has no calls to explain."""

    version: int = Field(alias="schema")
    source: _Cell = Field(alias="cell")
    attempt: str
    strategy: str
    seed: Tokens
    error: str | None = None
    answer: str = ""
    cost: Amount
    summarizer_cost: Amount = 0.0
    cache_reported: bool | None = None
    input_tokens: Tokens
    cached_tokens: Tokens
    output_tokens: Tokens
    probe_input_tokens: Tokens | None = None
    probe_cached_tokens: Tokens | None = None
    probe_output_tokens: Tokens | None = None
    long_input_tokens: Tokens = 0
    long_cached_tokens: Tokens = 0
    long_output_tokens: Tokens = 0
    probe_long_input_tokens: Tokens = 0
    probe_long_cached_tokens: Tokens = 0
    probe_long_output_tokens: Tokens = 0
    calls: Tokens | None = None
    messages_left: Tokens | None = None
    messages_peak: Tokens | None = None
    prompt_tokens_final: Tokens | None = None
    prompt_tokens_peak: Tokens | None = None
    seed_prompt_tokens: Tokens | None = None
    disqualified: bool
    facts_total: Tokens
    facts_left: Tokens
    facts_lost: Tokens
    nofetch: Tokens = 0
    correctness_samples: tuple[Ratio, ...]
    ignored_samples: tuple[Amount, ...] = ()
    combined_samples: tuple[Ratio, ...] = ()
    turns_completed: Tokens
    turns_total: Tokens
    context_drift: Tokens = 0
    rate_limit_retries: Tokens = 0
    throttled_seconds: Amount = 0.0
    connection_retries: Tokens = 0
    connection_seconds: Amount = 0.0
    summarizer_failures: Tokens = 0
    dropped_options: tuple[str, ...] = ()
    strategy_notes: tuple[Annotated[str, Field(max_length=200)], ...] = ()

    @classmethod
    def of(cls, document: dict[str, Any]) -> Self:
        """An id made from the content, since maf-cachebench stores none."""
        return cls.model_validate(document | {"attempt": _digest(document)})

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        for part in ("", "probe_", "long_", "probe_long_"):
            sent, cached, _ = self.tokens(part) or (0, 0, 0)
            if cached > sent:
                raise ValueError(f"{part}cached_tokens is above {part}input_tokens")
        for part, whole in (("probe_", ""), ("long_", ""), ("probe_long_", "long_"), ("probe_long_", "probe_")):
            inner, outer = self.tokens(part), self.tokens(whole)
            if inner and outer and any(some > every for some, every in zip(inner, outer, strict=True)):
                raise ValueError(f"the {part}* token counts are above the totals that include them")
        if max(self.facts_left, self.facts_lost) > self.facts_total:
            raise ValueError("more facts are counted than were planted")
        if (self.source.long_context_threshold is None) != (self.source.price_long_input is None):
            raise ValueError("long_context_threshold and price_long_input go together")
        return self

    def tokens(self, part: str) -> tuple[int, int, int] | None:
        """Return input, cached and output tokens under a prefix such as `probe_`, if the schema has them."""
        sent, cached, output = (getattr(self, f"{part}{kind}_tokens") for kind in ("input", "cached", "output"))
        return None if None in (sent, cached, output) else (sent, cached, output)

    @property
    def started(self) -> datetime:
        return datetime.min.replace(tzinfo=UTC)

    @property
    def min_correctness(self) -> float:
        return self.source.min_correctness

    @property
    def min_passages_pct(self) -> None:
        return None

    @cached_property
    def prices(self) -> Prices:
        listed = self.source.model_dump(include=set(PriceSettings.model_fields))
        rates = Rates.from_flags(PriceSettings.model_construct(**listed))
        assert rates is not None
        return Prices(agent=rates.model_copy(update={"source": "the records"}))

    @cached_property
    def cell(self) -> Cell:
        source = self.source
        shape = source.model_dump(include=_SHAPE)
        shape["combined_repeats"] = source.probe_repeats if source.combined_repeats is None else source.combined_repeats
        settings = _filled_in(source.settings)
        identity = source.model_dump(exclude={"strategies", "repeats", "plan"}) | shape | {"settings": settings}
        return Cell(
            id=f"imported-{_digest(identity)[:12]}",
            evidence="live",
            provider=source.provider,
            model=source.model,
            context_window=source.context_window,
            fill=source.fill,
            settings={"agent": source.agent_kind, **settings},
            workload={"kind": "planted", "imported": "maf-cachebench", **shape},
            versions={},
        )


def _filled_in(settings: dict[str, Any] | None) -> dict[str, Any]:
    if settings is None:
        return {}
    controls = settings.get("compaction")
    flat = _EARLIER_CONTROLS | controls if isinstance(controls, dict) else {}
    others = {name: value for name, value in settings.items() if name != "compaction" and value is not None}
    return _EARLIER_SETTINGS | others | flat


def _digest(document: object) -> str:
    # 1 and 1.0 are the same setting.
    canonical = json.loads(json.dumps(document), parse_int=float)
    return hashlib.sha256(json.dumps(canonical, sort_keys=True).encode()).hexdigest()[:32]
