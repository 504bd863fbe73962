"""What a model refuses in a history that was rewritten, as far as its name tells."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from cachebench_agent.conversation import Attachment, Message

# The label that a door gives to thinking which came in Claude's signed form.
SIGNED_THINKING = "anthropic"

_CLAUDE = re.compile(r"claude|fable|mythos")
# From Fable 5.1 and the 5.5 models on, a thought's signature covers everything before it.
_CLAUDE_BEFORE_BINDING = re.compile(r"claude-([a-z]+-)?([234]|5(?![.-]\d\b))")
_OTHER_VENDORS = re.compile(r"gpt|\bo\d\b|gemini|deepseek|kimi|stral|qwen|glm|grok|llama|minimax")
# These want each earlier tool call back with the reasoning that led to it, which a call of our making lacks.
_NEEDS_REASONED_CALLS = re.compile(r"deepseek|kimi")


@dataclass(frozen=True)
class ModelRules:
    binds_thinking: bool | None
    """Whether it refuses a thought after any prefix but the one it was written for. None if the name does not tell."""
    takes_made_up_calls: bool

    @classmethod
    def of(cls, model: str | None, *, manual_thinking: bool = False) -> Self:
        name = (model or "").lower()
        if _CLAUDE.search(name):
            binds: bool | None = not _CLAUDE_BEFORE_BINDING.search(name)
        else:
            # Behind an alias, a fixed thinking budget points to an older Claude, which needs its thinking back.
            binds = False if _OTHER_VENDORS.search(name) or manual_thinking else None
        return cls(binds, takes_made_up_calls=not _NEEDS_REASONED_CALLS.search(name))

    def is_bound(self, attachment: Attachment) -> bool:
        if attachment.kind != "thinking":
            return False
        return attachment.label == SIGNED_THINKING if self.binds_thinking is None else self.binds_thinking

    def any_bound(self, messages: Iterable[Message]) -> bool:
        return any(self.is_bound(attachment) for message in messages for attachment in message.attachments)

    def without_bound_thinking(self, message: Message) -> Message:
        if not any(map(self.is_bound, message.attachments)):
            return message
        return message._replace(attachments=tuple(one for one in message.attachments if one.kind != "thinking"))
