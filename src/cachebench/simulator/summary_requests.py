"""Tell a request for a summary from any other."""

import re

from cachebench.prompts.prompt import Prompt

_EDGE_CHARACTERS = 600
_ASKS = re.compile(
    r"\b(summari[sz](?:e|es|er|ing)|summary|rewrite|condense|compress|compact(?:ing)?|recap|distil+|shorten|hand-?off"
    r"|(?:write|take|make|keep|extract)\b[^.\n]{0,40}\b(?:notes|digest|key (?:facts|points)))\b",
    re.IGNORECASE,
)
_SPEAKS_OF_THE_CONVERSATION = re.compile(r"\b(conversation|transcript|history|session|above|so far)\b", re.IGNORECASE)
_ORDERS = re.compile(
    r"\b(summari[sz]e|condense|recap|(?:write|create|give|provide|produce)\b[^.\n]{0,40}\bsummary)\b", re.I
)


def summary_instruction(prompt: Prompt) -> str | None:
    """Return the words that ask for a summary, if `prompt` has any.

    They may be its instructions, or stand at either end of its first or last user message. A strategy that
    wants the cache sends the agent's whole prompt, with an order to summarise as the last message.
    """
    system = "\n".join(message.text for message in prompt.messages[:2] if message.role == "system")
    said = [message.text for message in prompt.messages if message.role == "user"]
    if prompt.messages and prompt.messages[-1].role != "tool":
        opening = prompt.messages[-1].text[:_EDGE_CHARACTERS].partition("\n\n")[0]
        if _ORDERS.search(opening) and _SPEAKS_OF_THE_CONVERSATION.search(opening) and len(prompt.messages) > 2:
            return prompt.messages[-1].text[: 4 * _EDGE_CHARACTERS]
    if prompt.tools:
        return None
    is_one_request = len(said) <= 2 and not any(message.role == "assistant" for message in prompt.messages)
    if _ASKS.search(system) and (is_one_request or _ORDERS.search(system)):
        return system
    if is_one_request and len(said) == 1 and said[0].startswith("1. "):
        return system
    edges = (edge for text in (*said[:1], *said[-1:]) for edge in _edges(text))
    return next(
        (edge for edge in edges if (_ASKS if is_one_request and _is_bare(system) else _ORDERS).search(edge)), None
    )


def _is_bare(system: str) -> bool:
    """Whether there are no instructions but the harness's salt."""
    return not any(map(str.isalpha, system))


def _edges(text: str) -> tuple[str, str]:
    return text[:_EDGE_CHARACTERS], text[-_EDGE_CHARACTERS:]
