"""A request log holds one conversation many times, a call longer each time. It must count once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from cachebench.prompts.prompt import PromptMessage
from cachebench.traces.model import Recording


@dataclass
class _Node:
    """A message in the trie of all recordings, and the longest recording that has it."""

    longest: Recording
    following: dict[PromptMessage, "_Node"] = field(default_factory=dict)


def without_repeats(recordings: Sequence[Recording]) -> list[Recording]:
    """Fold each recording that only begins another into that one, with its call's time and usage."""
    openings: dict[PromptMessage, _Node] = {}
    folded = set()
    for recording in sorted(recordings, key=lambda one: -len(one.entries)):
        following, whole = openings, recording
        for entry in recording.entries:
            node = following.setdefault(entry.message, _Node(recording))
            following, whole = node.following, node.longest
        if whole is not recording:
            folded.add(id(recording))
            whole.remarks["entries that repeat its beginning counted as its calls, not as conversations"] += 1
            _lend_call(recording, whole)
            _lend_call(whole, whole)
    return [recording for recording in recordings if id(recording) not in folded]


def _lend_call(request: Recording, whole: Recording) -> None:
    last = request.entries[-1]
    answered = last.message.role == "assistant"
    position = len(request.entries) - answered
    if position < len(whole.entries):
        reply = whole.entries[position]
        usage = reply.usage or (last.usage if answered else None) or request.usage
        whole.entries[position] = reply._replace(time=reply.time or request.time or last.time, usage=usage)
