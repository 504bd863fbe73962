"""What a model's name says about the service behind it. It is written apart from the clients, which it checks."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    """`thinks` is whether the model reasons unasked. `binds_thinking` ties each thought to the history before it."""

    vendor: str = ""
    thinks: bool = False
    binds_thinking: bool = False
    refuses_tools_with_reasoning: bool = False


_FAMILIES = (
    (r"gpt-(5\.[6-9]|[6-9])", Family("openai", thinks=True, refuses_tools_with_reasoning=True)),
    (r"gpt-5(\.5|-mini|-nano|$)|(^|/)o\d", Family("openai", thinks=True)),
    (r"gpt-", Family("openai")),
    (r"(fable|mythos)-5[.-][1-9]\b|claude-\w+-5[.-]5\b", Family("anthropic", thinks=True, binds_thinking=True)),
    (r"claude", Family("anthropic")),
    (r"gemini-[3-9]", Family("gemini", thinks=True)),
    (r"gemini", Family("gemini")),
    (r"deepseek-(reasoner|flash|pro|v4)", Family("deepseek", thinks=True)),
    (r"deepseek", Family("deepseek")),
    (r"stral", Family("mistral")),
)
_OVERFLOWS = {
    "anthropic": "prompt is too long: {tokens} tokens > {limit} maximum",
    "gemini": "The input token count ({tokens}) exceeds the maximum number of tokens allowed ({limit}).",
    "mistral": "Prompt contains {tokens} tokens, too large for model with {limit} maximum context length",
}


def family_of(model: str) -> Family:
    """An unknown name gets a server that only checks what all of them do."""
    return next((family for pattern, family in _FAMILIES if re.search(pattern, model.lower())), Family())


def overflow_error(family: Family, tokens: int, limit: int) -> tuple[str, str]:
    """Return the message and the code for a prompt over the window. Only OpenAI has a code for it."""
    if wording := _OVERFLOWS.get(family.vendor):
        return wording.format(tokens=tokens, limit=limit), "invalid_request_error"
    return f"{tokens} tokens are over the maximum context length, {limit}.", "context_length_exceeded"
