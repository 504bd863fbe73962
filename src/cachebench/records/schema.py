"""The record format. docs/reference/records.md describes it; a change to it needs a new `FORMAT` and a migration."""

from dataclasses import dataclass
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator, with_config

from cachebench.pricing.rates import Prices

FORMAT: Final = 3
RECORD_TYPE: Final = "cachebench_trial"

Tokens = Annotated[int, Field(ge=0, le=10**12)]
Amount = Annotated[float, Field(ge=0)]
Ratio = Annotated[float, Field(ge=0, le=1)]

Evidence = Literal["live", "simulated"]
Phase = Literal["conversation", "probe"]
Role = Literal["agent", "recall", "summarizer"]
Outcome = Literal["ok", "throttled", "failed", "rejected", "overflow", "cancelled"]
Status = Literal["completed", "overflowed", "crashed", "failed", "stopped"]
Unfinished = Literal["filtered", "refused", "other"]
LiveTurnPart = Literal["instructions", "request", "unread_result"]
MisleadingKind = Literal["hidden_failure", "mended_failure", "replaced_text"]

_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, **_STRICT)


@with_config(_STRICT)
@dataclass(frozen=True, slots=True)
class Call:
    """One request. `input` includes cache reads and writes; None is unreported, never zero.

    `written_1h` is the part of `written` that went into a one-hour cache. `cut` and `unfinished` say why
    an answer ended early. If `estimated`, the provider answered without usage and the counts are ours.
    If `recorded_change`, the prefix was changed by the recorded agent itself, and not by the strategy.
    `price_factor` multiplies its price: a recorded call may have gone to another model, or at a premium.
    """

    phase: Phase
    role: Role
    turn: Tokens
    outcome: Outcome
    start: Amount = 0.0
    latency: Amount = 0.0
    waited: Amount = 0.0
    input: Tokens | None = None
    cached: Tokens | None = None
    written: Tokens | None = None
    written_1h: Tokens | None = None
    output: Tokens | None = None
    estimated: bool = False
    charged_usd: Amount | None = None
    price_factor: Amount = 1.0
    prompt_tokens: Tokens = 0
    reusable_tokens: Tokens = 0
    unchanged_tokens: Tokens = 0
    carried_tokens: Tokens = 0
    removed_tokens: Tokens = 0
    messages: Tokens = 0
    changed_at: Tokens | None = None
    changed: str | None = None
    recorded_change: bool = False
    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    facts_left: tuple[str, ...] = ()
    live_turn_lost: tuple[LiveTurnPart, ...] = ()
    cut: bool = False
    unfinished: Unfinished | None = None
    upstream: str | None = None
    error: str | None = None

    def __post_init__(self) -> None:
        if (self.cached or 0) + (self.written or 0) > (self.input or 0):
            raise ValueError("a call has more cached or written tokens than input tokens")
        if (self.written_1h or 0) > (self.written or 0):
            raise ValueError("a call has more one-hour writes than writes")
        if self.reusable_tokens > self.prompt_tokens:
            raise ValueError("a call has more reusable tokens than prompt tokens")


class Probe(_Part):
    """One asking of a closing question. `absent` lists its facts that the prompt did not hold."""

    question: str
    repeat: Tokens
    combined: bool
    answer: str
    absent: tuple[str, ...]
    cut: bool
    drifted: bool
    unfinished: Unfinished | None = None


class Persistence(_Part):
    """One request under a storage scenario. A commit stands even if notifying fails."""

    source: str
    destination: str
    committed: bool
    notified: bool
    error: str | None
    events: tuple[str, ...]


class Memory(_Part):
    """The memory workload's scores for the prompt at `turn`, or without one for a repeat of the answers."""

    turn: Tokens | None
    tokens: Tokens | None
    required: Tokens
    kept: Tokens
    stale: Tokens
    leaked: Tokens


class Refetch(_Part):
    """Lost content of `tokens` that the agent would have had to fetch again before its `call`-th reply."""

    call: Tokens
    tokens: Tokens


class LostPassage(_Part):
    """A passage that the prompt of the `call`-th reply lacked. `text` is the start of one of its lines."""

    call: Tokens
    text: str


class Tally(_Part):
    """The replies that needed something from before their live turn: their `total` is the same for every strategy.

    For `at_risk` of them, this strategy had cut since the thing was last shown. `lost` numbers those that lacked it.
    """

    total: Tokens = 0
    at_risk: Tokens = 0
    lost: tuple[Tokens, ...] = ()

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if max(len(self.lost), self.at_risk) > self.total:
            raise ValueError("more calls are lost or at risk than were counted")
        return self


class Misled(_Part):
    """From the prompt of the `call`-th reply, a reader would be wrong about a call of `tool` on a file or id."""

    call: Tokens
    kind: MisleadingKind
    tool: str
    target: str = ""


class Scores(_Part):
    """`acc1` has a figure for each repeat, and `acc2` one for each combined answer.

    `facts_bare` counts the values that survived at all, with or without their meaning. `steps`, `edits`, `plan` and
    `misleading` are for scripted conversations, from format 3. Without `steps`, none of the four was measured.
    """

    facts_total: Tokens
    facts_kept: Amount
    nofetch: Tokens
    ignored: Amount
    acc1: tuple[Ratio, ...]
    acc2: tuple[Ratio, ...]
    memory: tuple[Memory, ...] = ()
    facts_bare: Amount | None = None
    passages_total: Tokens = 0
    passages_kept: Tokens = 0
    lost_passages: tuple[LostPassage, ...] = ()
    refetches: tuple[Refetch, ...] = ()
    steps: Tally | None = None
    edits: Tally | None = None
    plan: Tally | None = None
    misleading: tuple[Misled, ...] = ()

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if max(self.facts_kept, self.nofetch, self.ignored) > self.facts_total:
            raise ValueError("more facts are counted than were planted")
        if self.passages_kept > self.passages_total:
            raise ValueError("more passages are kept than were needed")
        return self


class Bill(_Part):
    """What a recorded conversation was billed, at the record's prices.

    If the client compacted, only the first `comparable_calls` can be held against a replay that does not. They cost
    `comparable_usd`.
    """

    usd: Amount
    comparable_calls: Tokens | None = None
    comparable_usd: Amount | None = None


class Origin(_Part):
    """How the cell was asked for, beyond its settings. It is no part of the identity.

    `findings` are the mistakes that an audit finds in the recordings, dearest first, each with a sentence in `text`.
    """

    provider: str | None = None
    command: tuple[str, ...] = ()
    flags: dict[str, Any] = {}
    findings: tuple[dict[str, Any], ...] = ()


class Cell(_Part):
    """What was measured. Records pool if, and only if, their `id`s are equal.

    `scorer` is the scorer's revision, and is missing for the first. `token_scale` is the provider's tokens
    for each of ours, and is missing where they were taken to be equal.
    """

    id: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
    evidence: Evidence
    provider: str
    model: str
    endpoint: str | None = None
    summarizer: str | None = None
    context_window: Annotated[int, Field(gt=0)]
    fill: Amount | None
    settings: dict[str, Any]
    workload: dict[str, Any]
    simulator: dict[str, Any] | None = None
    scorer: Tokens | None = None
    token_scale: Amount | None = None
    versions: dict[str, str]
    origin: Origin = Origin()


class Record(_Part):
    """One attempt at one strategy on one seed.

    `unreplayed` are recorded calls that cannot be replayed, as on an abandoned branch. They count in every row's cost.
    """

    record_type: Literal["cachebench_trial"]
    format: Literal[1, 2, 3]
    attempt: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
    run: str
    started: AwareDatetime
    cachebench_version: str
    cell: Cell
    strategy: str
    strategy_source: str | None = None
    seed: Tokens
    status: Status
    error: str | None = None
    prices: Prices
    min_correctness: Ratio
    min_passages_pct: Amount | None = None
    turns_done: Tokens
    turns_total: Tokens
    lookups_done: Tokens
    dropped_options: tuple[str, ...] = ()
    counters: dict[str, Tokens] = {}
    facts: dict[str, str] = {}
    fact_contexts: dict[str, str] = {}
    calls: tuple[Call, ...]
    unreplayed: tuple[Call, ...] = ()
    probes: tuple[Probe, ...] = ()
    recall_record: str | None = None
    persistence: tuple[Persistence, ...] = ()
    bill: Bill | None = None
    scores: Scores | None = None

    @model_validator(mode="after")
    def _scored_when_completed(self) -> Self:
        if (self.status == "completed") != (self.scores is not None):
            raise ValueError("a record has scores if, and only if, its status is completed")
        return self

    @property
    def done(self) -> bool:
        """Whether the trial has its result. An overflow is one, and so is a crash in the strategy."""
        return self.status in ("completed", "overflowed", "crashed")

    def to_line(self) -> str:
        return self.model_dump_json(exclude_defaults=True)
