"""Digest as the framework's middleware. It translates messages and holds state, and the core decides."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from typing import Any

from agent_framework import ChatContext, ChatMiddleware, ChatResponse, FunctionTool, Message, TokenizerProtocol

from cachebench_agent.agent_framework.calls import SENT_KEY, on_response, request_of, usage_of
from cachebench_agent.agent_framework.messages import read_messages, write_messages
from cachebench_agent.agent_framework.stand_ins import originals, with_stand_ins
from cachebench_agent.conversation import Request
from cachebench_agent.digest import fetch
from cachebench_agent.digest.compactor import Compaction, Compactor
from cachebench_agent.digest.policy import Policy
from cachebench_agent.digest.state import MemoryStore, Saved, StateStore
from cachebench_agent.digest.tokens import estimate_tokens

SESSION_KEY = "cachebench_digest"
_UNCHANGED = "sent the conversation unchanged"


class Digest(ChatMiddleware):
    """Keeps an agent's prompt within `max_input_tokens`, and smaller still when that is cheaper.

    Add it as `Agent(..., middleware=[Digest(100_000)])`. Between cuts the prompt only grows, so the cache holds. A cut
    replaces the older messages with excerpts of them, and leaves the recent ones whole. Stored history never changes.

    It also works as `compaction_strategy=`, where it cannot see the session, instructions, tools or billed usage. The
    budget is then for the messages alone, by its own count, and pauses are ignored.

    Args:
        max_input_tokens: The largest prompt to send, instructions and tools included.
        keep_tokens: How much of the conversation a cut leaves, if the budget allows, or up to twice this if much is
            worth keeping. Less is cheaper, and forgets more.
        read_price: The price of a cached input token, in any unit. Only its ratio to `write_price` matters.
        write_price: The price of an input token that is not yet cached. Without prices, a read costs 8% of a write.
        cache_lifetime: Seconds of silence after which the cache is gone, so that a cut costs nothing.
        price_line: The prompt size above which the provider charges more. Digest cuts to stay below it.
        tokenizer: Counts text in place of the built-in estimate. Billed usage corrects either.
        clock: Gives the time in seconds.
    """

    def __init__(
        self,
        max_input_tokens: int,
        *,
        keep_tokens: int = 24_000,
        read_price: float | None = None,
        write_price: float | None = None,
        cache_lifetime: float = 3600,
        price_line: int | None = None,
        tokenizer: TokenizerProtocol | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.max_input_tokens = max_input_tokens
        self.keep_tokens = keep_tokens
        self.read_price = read_price
        self.write_price = write_price
        self.cache_lifetime = cache_lifetime
        self.price_line = price_line
        self._compactor = Compactor(self._policy(), tokenizer.count_tokens if tokenizer else estimate_tokens)
        self.read_price, self.write_price = self._compactor.policy.prices
        self.counters: Counter[str] = self._compactor.counters
        """Cuts by their reason, and clips, over all conversations."""
        self._warnings = self._compactor.warnings
        self._clock = clock
        self._memory = MemoryStore()
        self._fetch_tool: FunctionTool | None = None

    def fetch_tool(self) -> FunctionTool:
        """Return a tool, for the agent's `tools`, that gives back the whole text of any earlier step."""

        def pending(step: int | None = None, search: str | None = None, page: int = 1) -> str:
            return fetch.PENDING

        name, description, schema = fetch.TOOL
        self._fetch_tool = self._fetch_tool or FunctionTool(
            name=name, description=description, func=pending, input_model=schema
        )
        return self._fetch_tool

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        self._check_options(context)
        session = context.session.state if context.session else {}
        compaction: Compaction | None = None

        async def compact(messages: list[Message]) -> bool:
            nonlocal compaction
            with self._warnings.instead_of_failing(_UNCHANGED):
                store = _SessionStore(session, self._memory)
                # A cut takes long enough to hold up every other conversation, if it ran on the event loop.
                compaction, prompt = await asyncio.to_thread(self._compact, context, messages, store, self._clock())
                session[SESSION_KEY] = compaction.records
                # Newer frameworks store what the context holds after the call, so it gets a list of its own.
                context.messages = list(messages)
                messages[:] = context.metadata[SENT_KEY] = prompt
                return list(map(id, prompt)) != list(map(id, context.messages))
            return False

        def calibrate(response: ChatResponse[Any]) -> None:
            with self._warnings.instead_of_failing("could not read a call's usage"):
                if compaction:
                    compaction.observe(usage_of(context, response))
                    session[SESSION_KEY] = compaction.records

        # History may be loaded below this middleware. Only the call's strategy is sure to be given all of it.
        context.kwargs["compaction_strategy"] = compact
        await call_next()
        on_response(context, calibrate)

    async def __call__(self, messages: list[Message]) -> bool:
        # After a turn, the framework offers the stored history, which ends in a reply and is not to be changed.
        if not messages or messages[-1].role == "assistant":
            return False
        with self._warnings.instead_of_failing(_UNCHANGED):
            history = originals(messages)
            prompt = await asyncio.to_thread(self._compact_alone, history)
            messages[:] = with_stand_ins(history, prompt)
            return len(messages) != len(history)
        return False

    def _policy(self) -> Policy:
        """The settings are public attributes, which a program may change between calls."""
        return Policy(
            self.max_input_tokens,
            keep_tokens=self.keep_tokens,
            read_price=self.read_price,
            write_price=self.write_price,
            cache_lifetime=self.cache_lifetime,
            price_line=self.price_line,
        )

    def _compact(
        self, context: ChatContext, messages: list[Message], store: StateStore, now: float
    ) -> tuple[Compaction, list[Message]]:
        options = context.options or {}
        request, thinking = request_of(context, originals(messages)), options.get("thinking")
        self._compactor.policy = self._policy()
        compaction = self._compactor.compact(
            request,
            store,
            now=now,
            # Anthropic reads only at breakpoints. Plain instructions have none, unless later middleware has added one.
            loses_fixed_part="cache_control" in options and isinstance(options.get("instructions"), str),
            manual_thinking=isinstance(thinking, Mapping) and thinking.get("type") == "enabled",
        )
        # The instructions came from the options, and the client adds them again.
        sent = [message for message in compaction.messages if message.original or message.role != "system"]
        return compaction, write_messages(sent, request.messages)

    def _compact_alone(self, history: list[Message]) -> list[Message]:
        request = Request((), read_messages(history))
        self._compactor.policy = self._policy()
        return write_messages(self._compactor.compact(request, self._memory, now=None).messages, request.messages)

    def _check_options(self, context: ChatContext) -> None:
        options = context.options or {}
        if options.get("store", getattr(context.client, "STORES_BY_DEFAULT", False)):
            self._warnings.once(
                'Digest cannot compact history that the service stores: set default_options={"store": False}.'
            )
        if getattr(context.client, "OTEL_PROVIDER_NAME", None) == "anthropic" and "cache_control" not in options:
            self._warnings.once(
                'Claude caches nothing unless asked: set default_options={"cache_control": {"type": "ephemeral"}}.'
            )


class _SessionStore:
    """The last call's records travel in the session. Memory serves a rewind, and an app that keeps no session."""

    def __init__(self, session: MutableMapping[str, Any], memory: MemoryStore) -> None:
        saved = session.get(SESSION_KEY)
        self._in_session = saved if isinstance(saved, dict) else {}
        self._memory = memory

    def get(self, key: str) -> Saved | None:
        return self._in_session.get(key) or self._memory.get(key)

    def put(self, key: str, saved: Saved) -> None:
        self._memory.put(key, saved)
