"""Short quotations of what a strategy changed, for the record."""

import os
from collections.abc import Sequence

from cachebench.prompts.prompt import PromptMessage
from cachebench.secrets import mask

_MOST_EXCERPTS = 3
_CHARACTERS = 100
_LEAD = 20


def describe(messages: Sequence[PromptMessage], index: int) -> str:
    """Name a message that was edited or dropped."""
    return f"message {index} ({messages[index].role}): {_shortened(_text(messages[index]), 60)}"


def excerpts(messages: Sequence[PromptMessage], others: Sequence[PromptMessage]) -> tuple[str, ...]:
    """Quote the first few of `messages`, each from where it differs from its other form among `others`."""
    quoted = []
    for message in messages[:_MOST_EXCERPTS]:
        text = _text(message)
        forms = (other for other in others if (other.role, other.answers_call) == (message.role, message.answers_call))
        other = next(forms, None)
        start = len(os.path.commonprefix([text, _text(other)])) - _LEAD if other else 0  # noqa: RUF071
        quoted.append(f"{message.role}: {'... ' * (start > 0)}{_shortened(text[max(start, 0) :], _CHARACTERS)}")
    return tuple(quoted)


def _text(message: PromptMessage) -> str:
    """Keys are masked first, since a piece of one would not be recognised later."""
    text = message.text or ", ".join(f"{call.name}({call.arguments})" for call in message.calls)
    return mask(text).encode(errors="replace").decode()


def _shortened(text: str, length: int) -> str:
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else f"{line[: length - 4].rsplit(' ', 1)[0]} ..."
