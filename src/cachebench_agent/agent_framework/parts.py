"""The tokenizers, summarizer and options that printed code uses. It imports them from here, so the names must stay."""

import uuid
from typing import Any


class O200kTokenizer:
    def __init__(self) -> None:
        import tiktoken

        self.encoding = tiktoken.get_encoding("o200k_base")

    def count_tokens(self, text: str) -> int:
        return len(self.encoding.encode_ordinary(text))


class ScaledTokenizer:
    """Counts as the model does, which is `scale` tokens for each of `tokenizer`'s."""

    def __init__(self, tokenizer: Any, scale: float) -> None:
        self.tokenizer, self.scale = tokenizer, scale

    def count_tokens(self, text: str) -> int:
        tokens: int = self.tokenizer.count_tokens(text)
        return round(self.scale * tokens)


class Summarizer:
    """Sends summary requests through `client`, with `defaults` as their options."""

    def __init__(self, client: Any, defaults: dict[str, Any]) -> None:
        self.client, self.defaults = client, defaults

    def get_response(self, messages: Any, *, options: Any = None, **others: Any) -> Any:
        return self.client.get_response(messages, options={**self.defaults, **(options or {})}, **others)


def usual_cache_options(cache_key: str) -> dict[str, dict[str, Any]]:
    """Map each class of client to the options that turn on its prompt cache, and keep history on our side."""
    keyed = {"prompt_cache_key": cache_key}
    return {
        "OpenAIChatClient": keyed | {"store": False},
        "OpenAIChatCompletionClient": keyed,
        "FoundryChatClient": keyed | {"store": False, "include": ["reasoning.encrypted_content"]},
        "AnthropicClient": {"cache_control": {"type": "ephemeral"}},
        "MistralChatClient": keyed,
    }


def cache_options(
    client: Any, cache_key: str | None = None, *, max_tokens: int | None = None, **changes: dict[str, Any]
) -> dict[str, Any]:
    """Return the usual cache options for `client`. `changes` has what one model needs besides, by class of client."""
    usual = usual_cache_options(cache_key or uuid.uuid4().hex)
    kind = next((base.__name__ for base in type(client).__mro__ if base.__name__ in usual), "")
    options = usual.get(kind, {}) | changes.get(kind, {}) | {"max_tokens": max_tokens}
    return {name: value for name, value in options.items() if value is not None}
