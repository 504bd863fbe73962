"""A base for chat clients that have the whole response before they pass any of it on."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from typing import Any

from agent_framework import BaseChatClient, ChatResponse, ChatResponseUpdate, Content, Message, ResponseStream


class BufferedClient(BaseChatClient[Any]):
    """Subclasses implement `respond`, and get both the plain and the streaming interface."""

    @abstractmethod
    async def respond(self, messages: Sequence[Message], options: Mapping[str, Any], stream: bool) -> ChatResponse:
        """Answer the messages that are left after compaction."""

    def _inner_get_response(
        self, *, messages: Sequence[Message], stream: bool, options: Mapping[str, Any], **_: Any
    ) -> Awaitable[ChatResponse] | ResponseStream[ChatResponseUpdate, ChatResponse]:
        if not stream:
            return self.respond(messages, options, stream)
        responses: list[ChatResponse] = []

        async def updates() -> AsyncIterator[ChatResponseUpdate]:
            responses.append(response := await self.respond(messages, options, stream))
            for message in response.messages:
                yield ChatResponseUpdate(contents=message.contents, role="assistant", message_id=message.message_id)
            usage = [Content.from_usage(response.usage_details)] if response.usage_details else []
            yield ChatResponseUpdate(
                contents=usage, finish_reason=response.finish_reason, conversation_id=response.conversation_id
            )

        return ResponseStream(updates(), finalizer=lambda seen: responses[0] if responses else ChatResponse())
