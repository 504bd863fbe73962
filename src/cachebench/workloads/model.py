"""What a workload is made of."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from cachebench_agent.conversation import Message, ToolSpec


@dataclass(frozen=True)
class Fact:
    """Something the agent is told and needs later. `context` shows it in the words that it came in.

    A fact with a `tool` means nothing without that tool's name. A `whole_word` value does not count
    inside a longer one. A `fresh` fact is only ever used while the live turn still holds it.
    """

    id: str
    value: str
    tool: str | None = None
    whole_word: bool = False
    context: str = ""
    fresh: bool = False


@dataclass(frozen=True)
class Passage:
    """Lines that the agent is shown, and later quotes or edits. `fresh` is as for a fact."""

    lines: tuple[str, ...]
    fresh: bool = False


@dataclass(frozen=True)
class Lookup:
    tool: str
    description: str
    result: str


class Edit(NamedTuple):
    """For one call, `message` stands before the stored message at `place`, or `replaces` it. None leaves that out."""

    place: int
    message: Message | None
    replaces: bool = False


class RecordedRead(NamedTuple):
    """A cache read that a log shows, and that the text and the cache's rules do not explain.

    It is more than they predict if `hit`, and otherwise less. The call read `opening` tokens of its instructions and
    tools. `unread` tokens at its end were not read, or with None nothing after the opening was. Some caches also
    hold the last reply: `ahead` tokens were read beyond what had been sent before.
    """

    hit: bool
    opening: int
    unread: int | None
    ahead: int = 0

    def bounds(self, tokens: int, sent_before: int) -> tuple[int, int]:
        """Return the least and most that is read of any row's prompt, of which `sent_before` tokens are not new."""
        read = 0 if self.unread is None else tokens - self.unread
        if self.hit:
            return max(self.opening, min(read, sent_before + self.ahead)), tokens
        return 0, max(self.opening, read)


@dataclass(frozen=True)
class Step:
    """A reply that is written beforehand, with the results of its tool calls.

    `billing` says what becomes of the request: the model answers it and is ignored, the simulator
    bills it as if it had given this reply, or it is not sent. `needs` names the facts that it uses,
    and `quotes` gives its passages by their place in the workload's. `gap` is the pause before the call,
    `instructions` and `tools` replace the workload's for it, and `output_tokens` is what its reply was billed.
    `edits` are the recorded agent's own changes to the history, in order. `price_factor` is what the call cost over
    the conversation's usual prices, as when it went to another model.
    """

    reply: Message
    billing: Literal["model", "script", "none"]
    results: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    gap: float | None = None
    quotes: tuple[int, ...] = ()
    instructions: str | None = None
    tools: tuple[ToolSpec, ...] | None = None
    output_tokens: int | None = None
    edits: tuple[Edit, ...] = ()
    recorded_read: RecordedRead | None = None
    price_factor: float = 1.0

    @property
    def messages(self) -> tuple[Message, ...]:
        """What the step adds to the history."""
        results = zip(self.reply.calls, self.results, strict=True)
        answers = (Message("tool", text, answers_call=call.id) for call, text in results)
        return (self.reply, *answers) if self.reply.text or self.reply.calls else ()

    @property
    def has_own_prefix(self) -> bool:
        return self.instructions is not None or self.tools is not None


@dataclass(frozen=True)
class Label:
    """What a user's sentence does to what should be remembered under `key`."""

    key: str
    action: Literal["set", "forget"]
    sentence: str


@dataclass(frozen=True)
class Turn:
    """What the user says. `before` and `after` are messages that arrive with it."""

    text: str
    lookup: Lookup | None = None
    before: tuple[Message, ...] = ()
    after: tuple[Message, ...] = ()
    script: tuple[Step, ...] = ()
    media: Literal["image", "pdf"] | None = None
    labels: tuple[Label, ...] = ()

    @property
    def messages(self) -> tuple[Message, ...]:
        return (*self.before, Message("user", self.text), *self.after)


@dataclass(frozen=True)
class Question:
    """A closing question. Scoped ones count towards acc1, combined ones towards acc2."""

    id: str
    text: str
    facts: tuple[Fact, ...]
    repeats: int
    combined: bool = False


@dataclass(frozen=True)
class Correction:
    """An answer that names `withdrawn` and never `current` has missed the correction."""

    withdrawn: str
    current: str


@dataclass(frozen=True)
class Checkpoint:
    """What should and should not be known at `turn`. `replaced` pairs each old fact with its correction."""

    turn: int
    required: tuple[Fact, ...]
    replaced: tuple[tuple[Fact, Fact], ...]
    forgotten: tuple[Fact, ...]


@dataclass(frozen=True)
class Workload:
    """Without questions, facts are scored at the steps that need them. `tools` are those that scripts call."""

    instructions: str
    turns: tuple[Turn, ...]
    facts: tuple[Fact, ...]
    questions: tuple[Question, ...] = ()
    correction: Correction | None = None
    tools: tuple[ToolSpec, ...] = ()
    checkpoints: tuple[Checkpoint, ...] = ()
    discarded_reply_tokens: int = 16
    passages: tuple[Passage, ...] = ()

    @property
    def lookups(self) -> list[Lookup]:
        return [turn.lookup for turn in self.turns if turn.lookup]

    @property
    def watched_facts(self) -> list[Fact]:
        """The facts to score, and those that held only for a while."""
        passing = (
            fact
            for point in self.checkpoints
            for fact in (*point.required, *point.forgotten, *(old for old, _ in point.replaced))
        )
        return list(dict.fromkeys([*self.facts, *passing]))


class WorkloadSource(Protocol):
    """Gives each seed's workload. It is pickled and sent to workers."""

    @property
    def seeds_are_alike(self) -> bool:
        """Whether all seeds have the same shape and size, so that one can stand for the rest."""

    @property
    def largest_prompt_tokens(self) -> int:
        """About how long an uncompacted conversation gets."""

    def workload(self, seed: int) -> Workload: ...

    def description(self) -> dict[str, Any]:
        """What belongs to the cell's identity, with a `kind`."""
