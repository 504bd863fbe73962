"""Shorten the newest messages, when they alone are too large for the budget."""

import json

from cachebench_agent.conversation import Message, arguments_text
from cachebench_agent.digest.transcript import arguments_of, encodable

_NOTE = "\n[... clipped: {:,} characters were left out here to fit the context window ...]\n"
# Hundreds of parallel results leave no room for the whole note in each.
_SHORT_NOTE = "[...clipped]"
# A call's arguments may together be this many times as long as one text.
_ARGUMENT_TEXTS = 4


def clipped(message: Message, limit: int | None) -> Message:
    """Return the message with no text longer than about `limit` characters. The user's words are never clipped."""
    if limit is None or message.role not in ("assistant", "tool") or message.transient:
        return message
    calls = tuple(call._replace(arguments=_clipped_arguments(call.arguments, limit)) for call in message.calls)
    text = clip(message.text, limit)
    return message if (text, calls) == (message.text, message.calls) else message._replace(text=text, calls=calls)


def clip(text: str, limit: int) -> str:
    """Keep the start and the end of a long text, where a listing has its heading and a log its verdict."""
    note = _NOTE.format(len(text) - limit) if limit > len(_NOTE) else _SHORT_NOTE
    if len(text) <= limit + len(note):
        return text
    head = limit * 3 // 4
    return text[:head] + note + text[len(text) - (limit - head) :]


def _clipped_arguments(arguments: str, limit: int) -> str:
    """Arguments that were a JSON object stay one, since several providers refuse anything else."""
    if len(arguments) <= limit + len(_NOTE):
        return arguments
    if not arguments.lstrip().startswith("{"):
        return clip(arguments, limit)
    shortened = {}
    for name, value in arguments_of(arguments).items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        shortened[name] = value if (short := clip(text, limit)) is text else short
    text = encodable(arguments_text(shortened))
    fits = len(text) <= _ARGUMENT_TEXTS * (limit + len(_NOTE))
    return text if fits else arguments_text({"clipped": clip(arguments, limit)})
