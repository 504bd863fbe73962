"""Find the conversation that a call continues: by its id, or else by the replies in its history."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from cachebench_agent.conversation import Message

_RECENT_REPLIES = 4
"""A history is recognised by this many of its last replies, so also after a user has gone back a few turns."""
_CANDIDATES = 16


@dataclass(eq=False)
class Thread[State]:
    """A run of calls, each built on the one before."""

    state: State
    name: str | None = None
    keys: list[int] = field(default_factory=list)
    """A hash of each message in the last call's prompt and reply."""
    replies: list[int] = field(default_factory=list)
    """The `_reply_key` of its last replies, newest first."""
    response_id: str | None = None

    def advance(self, name: str | None, keys: list[int], reply: Iterable[Message]) -> None:
        """Note a call: its conversation's id, the hashes of its prompt and reply, and the reply."""
        newest = [_reply_key(message) for message in reply if message.role == "assistant"]
        self.name, self.keys, self.replies = name, keys, [*reversed(newest), *self.replies][:_RECENT_REPLIES]


def _reply_key(reply: Message) -> int:
    """Hash what stays the same when a host stores a reply and sends it back, which its arguments' spacing may not."""
    return hash((reply.text.strip(), *((call.id, call.name) for call in reply.calls)))


class Threads[State]:
    """Holds the `most` threads that were added last. A thread must be removed before it is changed."""

    def __init__(self, most: int | None = None) -> None:
        self._most = most
        self._labels: OrderedDict[Thread[State], set[Hashable]] = OrderedDict()
        self._index: dict[Hashable, dict[Thread[State], None]] = {}

    def add(self, thread: Thread[State]) -> None:
        labels: set[Hashable] = {hash(tuple(thread.keys)), *thread.replies, thread.name, thread.response_id}
        labels.discard(None)
        self._labels[thread] = labels
        for label in labels:
            self._index.setdefault(label, {})[thread] = None
        if self._most is not None and len(self._labels) > self._most:
            self.remove(next(iter(self._labels)))

    def remove(self, thread: Thread[State]) -> None:
        for label in self._labels.pop(thread, ()):
            del self._index[label][thread]
            if not self._index[label]:
                del self._index[label]

    def under(self, label: Hashable) -> list[Thread[State]]:
        """Return the newest threads that have this conversation id, response id or hash, newest first."""
        return list(islice(reversed(self._index.get(label, {})), _CANDIDATES))

    def continued_by(self, name: str | None, prompt: Sequence[Message], keys: list[int]) -> Thread[State] | None:
        """Return the thread that a prompt goes on from. `keys` has a hash of each of its messages."""
        replies = ((at, prompt[at]) for at in reversed(range(len(prompt))) if prompt[at].role == "assistant")
        recent = list(islice(replies, _RECENT_REPLIES))
        if not recent:
            return None
        wanted, held = [_reply_key(reply) for _, reply in recent], set(keys)

        def likeness(thread: Thread[State]) -> tuple[int, int]:
            return sum(key in held for key in thread.keys), -len(thread.keys)

        # A client's side calls, such as the one that gives a chat its title, share the id but none of the replies.
        if named := self.under(name):
            known = {keys[place] for place, _ in recent}
            related = [one for one in named if set(wanted) & set(one.replies) or not known.isdisjoint(one.keys)]
            return max(related, key=likeness, default=None)
        # An app that resends its history has no id, or a new one on each request.
        if exact := self.under(hash(tuple(keys[: recent[0][0] + 1]))):
            return exact[0]
        candidates = [
            thread
            for reply in wanted
            for thread in self.under(reply)
            # Under an id of its own, a history that leaves another's before its end is a fork.
            if name is None or thread.replies[0] == reply
            # A stock reply such as "Done." is not enough to go by.
            if likeness(thread)[0] >= max(min(len(thread.keys), len(keys)) // 2, 2)
            or any(message.calls and key == reply for (_, message), key in zip(recent, wanted, strict=True))
        ]
        return max(candidates, key=likeness, default=None)
