"""Small parts of an agent, whose source is copied into the code that we print for a user to ship.

They may use only the framework, tiktoken and the standard library. Their comments are read by that user.
"""

from typing import Any

from agent_framework import ChatContext, InMemoryHistoryProvider, chat_middleware


def number(messages: Any, state: dict[str, Any]) -> None:
    """Give each message an id for life. The framework's own ids are positions, which compaction shifts."""
    for message in messages:
        if not message.message_id:
            state["numbered"] = state.get("numbered", 0) + 1
            message.message_id = f"m{state['numbered']}"


@chat_middleware
async def number_inputs(context: ChatContext, call_next: Any) -> None:
    if context.session is not None:
        number(context.messages, context.session.state.setdefault(InMemoryHistoryProvider.DEFAULT_SOURCE_ID, {}))
    await call_next()


@chat_middleware
async def cache_instructions(context: ChatContext, call_next: Any) -> None:
    """Give Claude's instructions a cache breakpoint, so that they and the tools outlast a compaction.

    Claude's client then refuses a history that begins with a system message.
    """
    options = dict(context.options or {})
    if "cache_control" in options and isinstance(text := options.get("instructions"), str) and text:
        block = {"type": "text", "text": text, "cache_control": options["cache_control"]}
        context.options = options | {"instructions": [block]}
    await call_next()


def without_stream_indexes(properties: Any) -> dict[str, Any]:
    """These only joined the pieces of a stream, but strategies would count them as text."""
    kept = {key: value for key, value in properties.items() if key not in ("tool_call_index", "tool_call_choice_index")}
    nested = without_stream_indexes(kept.pop("openai")) if "openai" in kept else None
    return kept | {"openai": nested} if nested else kept


class StableHistory(InMemoryHistoryProvider):
    """Keeps each stored message the same from call to call, so that the cached prefix holds."""

    async def before_run(self, *, agent: Any, session: Any, context: Any, state: dict[str, Any]) -> None:
        number(context.input_messages, state)
        context.metadata["inputs"] = list(context.input_messages)
        await super().before_run(agent=agent, session=session, context=context, state=state)

    async def after_run(self, *, agent: Any, session: Any, context: Any, state: dict[str, Any]) -> None:
        # Newer frameworks take a summary for new input, and would store it between a tool call and its result.
        sent = {message.message_id: message for message in context.input_messages}
        inputs = context.metadata.pop("inputs", context.input_messages)
        context.input_messages = [sent.get(message.message_id, message) for message in inputs]
        for reply in context.response.messages:
            # An unnamed reply would be named after its turn, and Chat Completions sends the name.
            reply.author_name, reply.message_id = "", None
            for content in reply.contents:
                if "tool_call_index" in content.additional_properties:
                    content.additional_properties = without_stream_indexes(content.additional_properties)
        number(context.response.messages, state)
        await super().after_run(agent=agent, session=session, context=context, state=state)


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


def options_for(client: Any, **by_class: dict[str, Any]) -> dict[str, Any]:
    """Return the options that turn on the prompt cache with this class of client."""
    return next((by_class[kind.__name__] for kind in type(client).__mro__ if kind.__name__ in by_class), {})
