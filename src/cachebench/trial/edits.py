"""Make a recorded agent's own changes to a prompt, in the framework's messages."""

import copy
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Sequence

from agent_framework import Message as FrameworkMessage

from cachebench.prompts.prompt import flatten
from cachebench.trial.messages import as_message
from cachebench.workloads.model import Edit
from cachebench_agent.conversation import Message

# How the framework marks what a context provider adds to a call.
_FROM_A_PROVIDER = {"_attribution": {"source_id": "recording"}}


def with_edits(
    messages: Sequence[FrameworkMessage], history: Sequence[Message], edits: Sequence[Edit]
) -> list[FrameworkMessage]:
    """`messages` are what is stored of `history`: a strategy may have removed or rewritten some, and added its own."""
    replacements = {edit.place: edit.message for edit in edits if edit.replaces}
    added = deque((edit.place, edit.message) for edit in edits if edit.message and not edit.replaces)
    result: list[FrameworkMessage] = []
    for message, places in zip(messages, _places(messages, history), strict=True):
        reached = max((place for place in places if place is not None), default=0)
        while added and added[0][0] <= reached and message.role != "tool":
            result.append(_transient(added.popleft()[1]))
        if replacements.keys().isdisjoint(places):
            result.append(message)
            continue
        parts = zip(places, flatten([message]), strict=True)
        kept = (part if place is None else replacements.get(place, part) for place, part in parts)
        if contents := [content for part in kept if part for content in as_message(part).contents]:
            result.append(changed := copy.copy(message))
            changed.contents = contents
    return [*result, *(_transient(message) for _, message in added)]


def _places(messages: Sequence[FrameworkMessage], history: Sequence[Message]) -> list[list[int | None]]:
    """Return where in `history` each part of each message is. Words can repeat, so the newest are matched first."""
    by_content = defaultdict(list)
    for place, original in enumerate(history):
        by_content[original[:4]].append(place)
    found, before = [], len(history)
    for message in reversed(messages):
        places: list[int | None] = []
        for part in reversed(flatten([message])):
            same = by_content[part[:4]]
            earlier = bisect_left(same, before)
            before = same[earlier - 1] if earlier else before
            places.insert(0, before if earlier else None)
        found.append(places)
    return found[::-1]


def _transient(message: Message) -> FrameworkMessage:
    added = as_message(message)
    added.additional_properties.update(copy.deepcopy(_FROM_A_PROVIDER))
    return added
