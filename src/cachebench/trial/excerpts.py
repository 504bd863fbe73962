"""Short quotations of what a strategy changed, for the record."""

import re
from collections.abc import Sequence

from cachebench.prompts.prefix import shared_length
from cachebench.secrets import mask
from cachebench_agent.conversation import Message

_MOST_EXCERPTS = 3
_CHARACTERS = 100
_LEAD = 20
# How much text is looked at for a quotation, whose runs of spaces collapse.
_SPAN = 4 * _CHARACTERS
_REST_OF_WORD = re.compile(r"\S*")


def describe(messages: Sequence[Message], index: int) -> str:
    """Name a message that was edited or dropped."""
    return f"message {index} ({messages[index].role}): {_shortened(_masked_start(_text(messages[index]), _SPAN), 60)}"


def excerpts(messages: Sequence[Message], others: Sequence[Message]) -> tuple[str, ...]:
    """Quote the first few of `messages`, each from where it differs from its other form among `others`."""
    quoted = []
    for message in messages[:_MOST_EXCERPTS]:
        forms = (other for other in others if (other.role, other.answers_call) == (message.role, message.answers_call))
        texts = [_text(message), _text(other) if (other := next(forms, None)) else ""]
        reach = shared_length(*texts) + _SPAN
        texts = [_masked_start(text, reach) for text in texts]
        start = max(shared_length(*texts) - _LEAD, 0)
        quoted.append(f"{message.role}: {'... ' * (start > 0)}{_shortened(texts[0][start:], _CHARACTERS)}")
    return tuple(quoted)


def _text(message: Message) -> str:
    return message.text or ", ".join(f"{call.name}({call.arguments})" for call in message.calls)


def _masked_start(text: str, length: int) -> str:
    """Return `length` characters and the rest of their last word, since a piece of a key would not be recognised."""
    rest = _REST_OF_WORD.match(text, length)
    return mask(text[: rest.end() if rest else length]).encode(errors="replace").decode()


def _shortened(text: str, length: int) -> str:
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length else f"{line[: length - 4].rsplit(' ', 1)[0]} ..."
