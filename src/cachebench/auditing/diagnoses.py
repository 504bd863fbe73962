"""How a finding words each thing that can break the cache, and its fix. docs/cache-mistakes.md explains them."""

from typing import NamedTuple


class Diagnosis(NamedTuple):
    """The words for one cause of cache misses.

    In `what`, `{where}` is the place, and `{often}` is "on every turn", "once" or the like.

    A `mistake` is the application's to mend. `in_framework` is the same fix for an Agent Framework agent.
    """

    what: str
    fix: str
    in_framework: str = ""
    mistake: bool = True


_MOVE_IT = "Move it into the newest message, and leave it there in the history."
_STORE_CONTEXT = (
    "In Agent Framework, list InMemoryHistoryProvider(store_context_messages=True) first in context_providers."
)

DIAGNOSES = {
    **{
        key: Diagnosis(f"{{where}} of the instructions holds {value} that changes {{often}}.", _MOVE_IT)
        for key, value in {
            "time": "a time",
            "date": "a date",
            "number": "a number",
            "id": "an id",
            "text": "text",
        }.items()
    },
    "line_order": Diagnosis(
        "From {where}, the lines of the instructions change their order {often}.",
        "Sort what they are built from, so that they always come in the same order.",
    ),
    "tool_order": Diagnosis("{where} changes {often}.", "Sort the tools by name before each request."),
    "tool_list": Diagnosis(
        "{where} changes {often}.",
        "Send the same tools on every call. To hold one back, say so in the newest message, or refuse it when called.",
    ),
    "tool": Diagnosis(
        "The definition of {where} changes {often}.",
        "Keep its description and schema the same, and put what varies into its result or the newest message.",
    ),
    "added_late": Diagnosis(
        "{where} is sent and then taken out again {often}, as retrieved text often is.",
        "Keep it in the history, where it was sent.",
        _STORE_CONTEXT,
    ),
    "added_early": Diagnosis(
        "{where} is replaced {often}, as retrieved text often is.",
        "Put it after the history, just before the question, and keep it there.",
        _STORE_CONTEXT,
    ),
    "added_text": Diagnosis(
        "Text is added to {where} and then taken out again {often}.", "Store the message exactly as it was sent."
    ),
    "moved": Diagnosis(
        "{where} is moved or taken out {often}.", "Its text does not change, so put it into the instructions."
    ),
    "rewritten": Diagnosis(
        "{where} are rewritten {often}.",
        "Leave a message as it is once it has been sent. To save room, shorten it before that, or compact rarely.",
    ),
    "dropped": Diagnosis(
        "{where} are dropped {often}.",
        "Keep the whole history. When it no longer fits, cut much of it at once, so that the next cut is far off.",
    ),
    "edit_not_shown": Diagnosis(
        "Earlier messages were changed or removed {often}, and the log does not show which.",
        "Record the requests to see what changed.",
        mistake=False,
    ),
    "no_marker": Diagnosis(
        "The cache was never turned on: Claude caches nothing unless a request asks for it.",
        'Add "cache_control": {"type": "ephemeral"} to the top level of every request.',
        "In Agent Framework, put that into the agent's default_options.",
    ),
    "marker_ignored": Diagnosis(
        "The requests ask for the cache, but nothing was ever written to it.",
        "Check that a gateway in between passes cache_control on, and that the marker is on the newest message.",
    ),
    "opening_not_marked": Diagnosis(
        "Conversations of one call share their tools and instructions, but the cache was never turned on for them.",
        'Add "cache_control": {"type": "ephemeral"} to the last block of the instructions.',
    ),
    "cut": Diagnosis(
        "The history was compacted {often}, and the shorter prompts did not make up for the misses.",
        "Compact at a larger size, or not at all while the conversation fits.",
        mistake=False,
    ),
    "expiry": Diagnosis(
        "{where} outlasted the cache {often}.",
        "Before a long break, compact the conversation, or start a new one after it.",
        mistake=False,
    ),
    "model_switch": Diagnosis(
        "The model was switched {often}, and each model has a cache of its own.",
        "Choose the model when a conversation starts, or switch just after a compaction.",
        mistake=False,
    ),
    "provider_miss": Diagnosis(
        "The provider missed {often}, although the prompt began with the previous one.",
        "Keep tool_choice, the reasoning settings and prompt_cache_key the same, and route to one deployment.",
        mistake=False,
    ),
    "miss_not_shown": Diagnosis(
        "The cache missed {often} with no pause, and the log hides the prompts that would show why.",
        "Record the requests to see what changed.",
        mistake=False,
    ),
}

# The fix of a place in the opening that is the same within a conversation, and differs between conversations.
BETWEEN_CONVERSATIONS = "Move it into the first user message."
MARK_THE_OPENING = "For Claude, also add cache_control to the last block of the instructions."
