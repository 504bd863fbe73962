"""A cut: which messages a digest stands for, and the prompt that results. The history itself is never changed."""

import copy
import hashlib
import json
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agent_framework import GROUP_ANNOTATION_KEY, Content, Message

from cachebench_agent.contents import arguments_of, arguments_text, provider_of, result_text

TOOL_NAME = "earlier_conversation"
# Nine letters and digits, which is the only form of id that Mistral accepts.
_CALL_ID = "digest001"
# Mistral refuses a user's message straight after a tool's.
_RESUMING = "I have done all that. I will carry on with your current request from where those steps end."
_CLIP_NOTE = "\n[... clipped: {:,} characters were left out here to fit the context window ...]\n"


@dataclass
class Cut:
    """Everything that is needed to send the same bytes again, as plain JSON.

    Places are counted in assistant messages, since context providers add and remove other messages between calls.
    """

    first_kept: int
    """The assistant message with which the tail begins."""
    last_seen: int
    """The newest assistant message when the cut was made."""
    fingerprint: str
    """Of those two messages, to notice a history that was rewound or edited."""
    keeps_request: bool
    """Whether the request being worked on stood before the tail, and is therefore sent whole beside the digest."""
    user_words: str = ""
    notes: str = ""
    clip_characters: int | None = None
    """The longest text allowed in the messages that the cut found in its tail."""


class History:
    """The messages of a call before compaction."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self.messages = messages
        self.replies = [place for place, message in enumerate(messages) if message.role == "assistant"]
        self._hashes: dict[int, int] = {}

    def earlier_calls(self) -> list[int]:
        """Return how many messages each earlier model call was given."""
        return [place for place in self.replies if place and self.messages[place - 1].role != "assistant"]

    def content_hash(self, end: int) -> int:
        """Return a hash, good within this process, of the conversation's first `end` messages."""
        if end not in self._hashes:
            said = (message for message in self.messages[:end] if not self._is_instruction(message))
            texts = [(c.call_id, c.text or c.uri or str(c.result)) for message in said for c in message.contents]
            self._hashes[end] = hash(tuple(texts))
        return self._hashes[end]

    def cut_at(self, first_kept: int) -> Cut:
        """Return a cut whose tail begins with that assistant message, with its digest yet to be written."""
        last_seen = len(self.replies) - 1
        asked_since = any(map(self._is_request, self.messages[self.replies[first_kept] :]))
        return Cut(first_kept, last_seen, self._fingerprint(first_kept, last_seen), keeps_request=not asked_since)

    def matches(self, cut: Cut) -> bool:
        return cut.last_seen < len(self.replies) and cut.fingerprint == self._fingerprint(cut.first_kept, cut.last_seen)

    def boundaries(self) -> list[int]:
        """Return the assistant messages with which a tail may begin: those that part no call from its result."""
        latest_call: dict[str, int] = {}
        inside: set[int] = set()
        for place, message in enumerate(self.messages):
            for content in message.contents:
                if content.call_id and content.type.endswith("_result"):
                    inside.update(range(latest_call.get(content.call_id, place) + 1, place + 1))
                elif content.call_id:
                    latest_call[content.call_id] = place
        return [
            number
            for number, place in enumerate(self.replies)
            if place not in inside and (number == 0 or self.replies[number - 1] != place - 1)
        ]

    def kept_whole(self, cut: Cut) -> tuple[list[int], list[int]]:
        """Return the places before the tail of the instructions, and of the request if that is kept."""
        start = self.replies[cut.first_kept]
        instructions = [place for place in range(start) if self._is_instruction(self.messages[place])]
        request: list[int] = []
        for place in reversed(range(start if cut.keeps_request else 0)):
            if self._is_request(self.messages[place]):
                request.insert(0, place)
            elif request and self.messages[place].role in ("assistant", "tool"):
                break
        return instructions, request

    def prompt(self, cut: Cut | None, *, drops_thinking: bool = True) -> list[Message]:
        """Return what is sent: instructions, the user's words, the notes, the request, and the tail.

        The notes precede the request, since some providers refuse an unsigned call in the current turn.
        """
        if cut is None:
            return list(self.messages)
        instructions, request = self.kept_whole(cut)
        start, end = self.replies[cut.first_kept], self.replies[cut.last_seen] + 1
        while end < len(self.messages) and self.messages[end].role != "assistant":
            end += 1
        found = (_as_kept(message, cut.clip_characters, drops_thinking) for message in self.messages[start:end])
        return [
            *(self.messages[place] for place in instructions),
            *([Message("user", [cut.user_words], message_id="digest-words")] if cut.user_words else []),
            *(_as_tool_result(cut.notes) if cut.notes else []),
            *([Message("assistant", [_RESUMING], message_id="digest-resume")] if cut.notes and request else []),
            *(self.messages[place] for place in request),
            *(message for message in found if message.contents),
            *self.messages[end:],
        ]

    def _is_instruction(self, message: Message) -> bool:
        """System messages, and those that a context provider other than the history adds to every call."""
        if message.role in ("system", "developer"):
            return True
        if message.role != "user" or not self.replies:
            return False
        return provider_of(message) not in (None, provider_of(self.messages[self.replies[0]]))

    def _is_request(self, message: Message) -> bool:
        if message.role != "user" or self._is_instruction(message):
            return False
        return any(not content.type.startswith("function_") for content in message.contents)

    def _fingerprint(self, *numbers: int) -> str:
        messages = [self.messages[self.replies[number]] for number in numbers]
        said = [
            (message.text, [c.call_id for c in message.contents if c.type == "function_call"]) for message in messages
        ]
        return hashlib.sha256(json.dumps(said).encode()).hexdigest()[:16]


def _as_tool_result(notes: str) -> list[Message]:
    """The notes quote tools, so they are sent in the tool role, which has no authority to instruct."""
    call = Content.from_function_call(_CALL_ID, TOOL_NAME, arguments="{}")
    result = Content.from_function_result(_CALL_ID, result=notes)
    return [
        Message("assistant", [call], message_id="digest-call"),
        Message("tool", [result], message_id="digest-notes"),
    ]


def _as_kept(message: Message, limit: int | None, drops_thinking: bool) -> Message:
    """Return a message of the tail as the cut left it: clipped if need be, and without stale thinking."""
    if message.role not in ("assistant", "tool"):
        return message
    contents = message.contents
    if drops_thinking and any(map(_is_bound_thinking, contents)):
        contents = [content for content in contents if content.type != "text_reasoning"]
    if limit is not None:
        contents = [_clipped(content, limit) for content in contents]
    if len(contents) == len(message.contents) and all(map(operator.is_, contents, message.contents)):
        return message
    # The framework's annotations describe the original, so the copy goes without them.
    properties = {key: value for key, value in message.additional_properties.items() if key != GROUP_ANNOTATION_KEY}
    kept = copy.copy(message)
    kept.contents, kept.additional_properties = contents, properties
    return kept


def _is_bound_thinking(content: Content) -> bool:
    """Claude's thinking is signed over all that precedes it. OpenAI's has an id, and must stay with its call."""
    return content.type == "text_reasoning" and bool(content.protected_data) and not content.id


def _clipped(content: Content, limit: int) -> Content:
    clipped = copy.copy(content)
    if content.type == "text" and len(content.text or "") > limit:
        clipped.text = clip(content.text or "", limit)
    elif content.type == "function_call" and len(arguments_text(content)) > limit:
        clipped.arguments = json.dumps(_clipped_strings(arguments_of(content), limit), ensure_ascii=False, default=str)
    elif content.type == "function_result" and len(text := result_text(content)) > limit:
        clipped.result = clip(text, limit)
        clipped.items = [
            Content.from_text(clipped.result),
            *(item for item in content.items or () if item.type != "text"),
        ]
    else:
        return content
    return clipped


def _clipped_strings(value: Any, limit: int) -> Any:
    if isinstance(value, dict):
        return {key: _clipped_strings(item, limit) for key, item in value.items()}
    if isinstance(value, list):
        return [_clipped_strings(item, limit) for item in value]
    return clip(value, limit) if isinstance(value, str) else value


def clip(text: str, limit: int) -> str:
    """Keep the start and the end of a long text, where a listing has its heading and a log its verdict."""
    if len(text) <= limit + len(_CLIP_NOTE):
        return text
    head = limit * 3 // 4
    return text[:head] + _CLIP_NOTE.format(len(text) - limit) + text[len(text) - (limit - head) :]
