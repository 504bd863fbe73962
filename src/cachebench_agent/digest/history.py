"""A conversation before compaction: its steps, its requests, and the hashes by which its state is found."""

import hashlib
from collections.abc import Sequence

from cachebench_agent.conversation import Message

_INSTRUCTION_ROLES = ("system", "developer")


class History:
    """The messages of one call.

    A host may change the instructions, and add context to a single call. Those messages are always sent whole, and
    no cut is made from them. The rest are the `dialogue`, and a "place" anywhere in this package counts only those.
    """

    def __init__(self, messages: Sequence[Message], earlier: "History | None" = None) -> None:
        """If the messages begin with those of `earlier`, only the rest are read."""
        self.messages: tuple[Message, ...] = tuple(messages)
        if earlier and self.messages[: len(earlier.messages)] != earlier.messages:
            earlier = None
        self.dialogue: list[Message] = earlier.dialogue.copy() if earlier else []
        self.steps: list[int] = earlier.steps.copy() if earlier else []
        """Where each of the model's replies begins. Assistant messages in a row are one reply."""
        self._indexes: list[int] = earlier._indexes.copy() if earlier else []
        self._others: list[int] = earlier._others.copy() if earlier else []
        self._hashes: list[bytes] = earlier._hashes.copy() if earlier else [bytes(32)]
        for index in range(len(earlier.messages) if earlier else 0, len(messages)):
            message = messages[index]
            if message.role in _INSTRUCTION_ROLES or message.transient or is_empty(message):
                self._others.append(index)
                continue
            if message.role == "assistant" and not (self.dialogue and self.dialogue[-1].role == "assistant"):
                self.steps.append(len(self.dialogue))
            self.dialogue.append(message)
            self._indexes.append(index)
            self._hashes.append(hashlib.sha256(self._hashes[-1] + _identity(message)).digest())
        self.settled = self.settled_at(len(self.dialogue))
        """Where the last reply and its results end. What the user said after that may yet be edited or moved."""

    def hash(self, end: int) -> str:
        """Return a hash of all that a cut could take from the first `end` messages of the dialogue."""
        return self._hashes[end].hex()

    def index(self, place: int) -> int:
        """Return where a place in the dialogue is in `messages`."""
        return self._indexes[place] if place < len(self._indexes) else len(self.messages)

    def instructions(self, end: int | None = None) -> list[Message]:
        """Return the instructions before the index `end`.

        One that is given again later in the conversation stands once, in its last place, since the last word counts.
        """
        later: dict[object, Message] = {}
        for message in self._others_between(self.index(0), end):
            if message.role in _INSTRUCTION_ROLES:
                later.pop(key := (message.text, message.attachments), None)
                later[key] = message
        opening = self._others_between(0, self.index(0))
        return [*(message for message in opening if message.role in _INSTRUCTION_ROLES), *later.values()]

    def context(self, start: int = 0, end: int | None = None) -> list[Message]:
        """Return what the host added to this call alone, between two indexes."""
        return [message for message in self._others_between(start, end) if message.transient]

    def settled_at(self, end: int) -> int:
        """Return what `settled` was for the call whose history ended at `end`."""
        while end and self.dialogue[end - 1].role == "user":
            end -= 1
        return end

    def tail_starts(self) -> list[int]:
        """Return the steps with which a cut's tail may begin: those that part no call from its result."""
        called_at: dict[str, int] = {}
        between: set[int] = set()
        for place, message in enumerate(self.dialogue):
            for call in message.calls:
                called_at[call.id] = place
            others = [label for kind, label, _ in message.attachments if kind == "other"]
            if others and others[0].endswith("result") and message.role == "assistant":
                # A tool that the provider runs was called in the reply before, and has only now answered.
                between.add(place)
            if message.role == "tool":
                between.update(range(called_at.get(message.answers_call, place) + 1, place))
        return [place for place in self.steps if place not in between]

    def request_before(self, end: int) -> range:
        """Return the last run of the user's messages before a place."""
        while end and self.dialogue[end - 1].role != "user":
            end -= 1
        start = end
        while start and self.dialogue[start - 1].role == "user":
            start -= 1
        return range(start, end)

    def _others_between(self, start: int, end: int | None) -> list[Message]:
        return [self.messages[index] for index in self._others if start <= index and (end is None or index < end)]


def is_empty(message: Message) -> bool:
    """Whether it holds nothing for the model, like a message that only records an approval."""
    return not (message.text or message.calls or message.attachments or message.role == "tool")


def _identity(message: Message) -> bytes:
    """Thinking and the bytes of media are left out: no digest quotes them, and clients drop old ones."""
    fields = [message.role, message.text, message.answers_call, "failed" * message.failed]
    for call in message.calls:
        fields += call
    for kind, label, data in message.attachments:
        if kind != "thinking":
            fields += (kind, label, data * (kind == "other"))
    # The lengths come first, so that no text can pass for the end of one field and the start of the next.
    return f"{list(map(len, fields))}{''.join(fields)}".encode(errors="surrogatepass")
