"""A cut: which messages a digest stands for, and the prompt that results. The history itself is never changed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cachebench_agent.conversation import Message, ToolCall
from cachebench_agent.digest.clipping import clipped
from cachebench_agent.digest.history import History, is_empty
from cachebench_agent.digest.providers import SIGNED_THINKING, ModelRules

TOOL_NAME = "earlier_conversation"
NOTHING_KEPT = "[Earlier messages were removed to save space.]"
# Nine letters and digits, which is the only form of id that Mistral accepts.
_CALL_ID = "digest001"
_RESUMING = "I will carry on from those notes."
_CARRY_ON = "[The newest steps follow in full.]"
_OPENING_STEP_CHARACTERS = 400


@dataclass
class Cut:
    """Everything that is needed to send the same bytes again, as plain JSON."""

    made_from: int
    """How many messages of the dialogue it was made from."""
    history_hash: str
    """Of those messages. The cut is used for no history that begins differently."""
    tail: int
    """The first message that is still sent."""
    keeps_request: bool
    """Whether the request being worked on stood before the tail, and is therefore sent whole beside the digest."""
    as_tool_result: bool
    user_words: str = NOTHING_KEPT
    notes: str = ""
    clip_characters: int | None = None
    """The longest text allowed in the messages of the tail that the cut was made from."""
    quoted: list[int] = field(default_factory=list)
    """The entries that the notes quote from. The next cut looks at these again, however old they are."""

    def belongs_to(self, history: History) -> bool:
        return self.made_from <= len(history.dialogue) and history.hash(self.made_from) == self.history_hash

    def request(self, history: History) -> range:
        return history.request_before(self.tail) if self.keeps_request else range(0)


def cut_at(history: History, tail: int, rules: ModelRules) -> Cut:
    """Return a cut whose tail begins at that place, with its digest yet to be written."""
    asked_since = any(message.role == "user" for message in history.dialogue[tail:])
    # Notes that quote tools go in the tool role, which has no authority to instruct. An agent that has called no
    # tool may have declared none, and Bedrock refuses a call in such a request.
    as_tool_result = rules.takes_made_up_calls and any(message.calls for message in history.dialogue)
    return Cut(history.settled, history.hash(history.settled), tail, not asked_since, as_tool_result)


def prompt_of(history: History, cut: Cut | None, rules: ModelRules, thinking_from: int) -> list[Message]:
    """Return what is sent. Thinking before the place `thinking_from` is left out if it is bound to another prefix."""
    if cut is None:
        return _sent(history, rules, 0, thinking_from, None)
    start, request = _tail_index(history, cut), cut.request(history)
    first_reply = history.index(history.steps[0])
    # Context that came with the current request goes after the digest, so that the digest stays cached without it.
    asked = [*history.context(first_reply, start), *history.dialogue[request.start : request.stop]]
    tail = _sent(history, rules, start, thinking_from, cut)
    resumed = [*asked, *_opening_step(history, cut, rules), *tail]
    return [*history.instructions(start), *history.context(0, first_reply), *_digest_messages(cut, resumed), *resumed]


def _tail_index(history: History, cut: Cut) -> int:
    """A tail that has no step begins right after the last one, with whatever the host has put there."""
    return history.index(cut.tail) if cut.tail < cut.made_from else history.index(cut.tail - 1) + 1


def _sent(history: History, rules: ModelRules, start: int, thinking_from: int, cut: Cut | None) -> list[Message]:
    """Return the messages from the index `start` on, the older ones clipped and without stale thinking."""
    sent = []
    thinking_index, clip_index = history.index(thinking_from), history.index(cut.made_from) if cut else 0
    unchanged_from = max(start, thinking_index, clip_index)
    for index, original in enumerate(history.messages[start:unchanged_from], start):
        message = rules.without_bound_thinking(original) if index < thinking_index else original
        if cut and index < clip_index:
            message = clipped(message, cut.clip_characters)
        if message is original or not is_empty(message):
            sent.append(message)
    return [*sent, *history.messages[unchanged_from:]]


def _digest_messages(cut: Cut, resumed: Sequence[Message]) -> Iterable[Message]:
    """The digest is a finished turn of its own, and the roles alternate.

    Gemini and Claude refuse an unsigned call in the current turn, and Mistral a user's message after a tool's.
    """
    yield Message("user", cut.user_words)
    if cut.notes and cut.as_tool_result:
        yield Message("assistant", "", (ToolCall(_CALL_ID, TOOL_NAME, "{}"),))
        yield Message("tool", cut.notes, answers_call=_CALL_ID)
    yield Message("assistant", _RESUMING if cut.as_tool_result or not cut.notes else cut.notes)
    if not resumed or resumed[0].role != "user":
        yield Message("user", _CARRY_ON)


def _opening_step(history: History, cut: Cut, rules: ModelRules) -> list[Message]:
    """Return the first step of the turn that the tail starts in, if the model needs to see that turn begin so.

    A Claude with a thinking budget thinks once in a turn, and refuses a tool loop that does not begin with it.
    """
    first = cut.request(history).stop
    if not cut.keeps_request or not first < cut.tail < cut.made_from or _thinks(history.dialogue[cut.tail]):
        return []
    if not _thinks(history.dialogue[first]) or rules.any_bound(history.dialogue[first : first + 1]):
        return []
    end = next(start for start in history.tail_starts() if start > first)
    return [clipped(message, _OPENING_STEP_CHARACTERS) for message in history.dialogue[first:end]]


def _thinks(message: Message) -> bool:
    return any(kind == "thinking" and label == SIGNED_THINKING for kind, label, _ in message.attachments)
