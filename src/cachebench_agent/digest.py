"""A compaction strategy that calls no model, and decides when to cut from the price of the prompt cache."""

import json
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, MutableMapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal

from agent_framework import ChatContext, ChatMiddleware, ChatResponse, FunctionTool, Message, TokenizerProtocol

from cachebench_agent.calls import SENT_KEY, input_tokens, instructions_of, model_of, on_response, tools_of
from cachebench_agent.cut import Cut, History
from cachebench_agent.fetch import fetch_tool
from cachebench_agent.notes import Allowance, write_digest
from cachebench_agent.stand_ins import originals, with_stand_ins
from cachebench_agent.state import SESSION_KEY, RecentStates, State
from cachebench_agent.tokens import TokenCounter

# Of the room for messages, a cut leaves at most this share, so that cuts stay rare.
_KEPT_SHARE = 0.6
# A conversation with much that is worth keeping may keep up to this many times `keep_tokens`.
_MOST_KEPT_TIMES = 2
# Of what a cut leaves, the digest gets this share and the tail the rest.
_DIGEST_SHARE = 0.6
# A step too large for the tail squeezes the digest down to this share of the room, and is then clipped.
_LEAST_DIGEST_SHARE = 0.2
# Text that has not been billed yet may prove this much larger than its estimate.
_ESTIMATE_ERROR = 0.2
# A cut that is not forced must remove at least this share of the messages, since every cut loses something.
_LEAST_REMOVED_SHARE = 0.2
_SHORTEST_CLIP_CHARACTERS = 200
# For the messages that carry a digest.
_DIGEST_FRAME_TOKENS = 60

type _Reason = Literal["forced", "free", "paying"]

logger = logging.getLogger("cachebench_agent")


@dataclass
class _Call:
    """One model call, as far as the way in which Digest was installed lets it see."""

    session_state: MutableMapping[str, Any] | None = None
    fixed_tokens: int = 0
    drops_thinking: bool = True
    caches_only_whole_prompts: bool = False
    now: float | None = None
    history: History = field(default_factory=lambda: History([]))
    state: State = field(default_factory=State)
    counted: int = 0
    cut_because: _Reason | None = None


_current_call: ContextVar[_Call] = ContextVar("cachebench_digest_call")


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
        sizes = {"max_input_tokens": max_input_tokens, "keep_tokens": keep_tokens, "cache_lifetime": cache_lifetime}
        for name, value in (sizes | ({} if price_line is None else {"price_line": price_line})).items():
            if not value > 0:
                raise ValueError(f"{name} must be above zero, not {value}")
        if (read_price is None) != (write_price is None):
            raise ValueError("Give both read_price and write_price, or neither")
        if read_price is None or write_price is None:
            read_price, write_price = 0.1, 1.25
        if not 0 <= read_price <= write_price < math.inf:
            raise ValueError(f"read_price must be from zero up to write_price, not {read_price} against {write_price}")
        self.max_input_tokens = max_input_tokens
        self.keep_tokens = keep_tokens
        self.read_price = read_price
        self.write_price = write_price
        self.cache_lifetime = cache_lifetime
        self.price_line = price_line
        self.counters: Counter[str] = Counter()
        """Cuts by their reason, and clips, over all conversations."""
        self._counter = TokenCounter(tokenizer)
        self._clock = clock
        self._recent = RecentStates()
        self._fetch_tool: FunctionTool | None = None
        self._warned: set[str] = set()

    def fetch_tool(self) -> FunctionTool:
        """Return a tool, for the agent's `tools`, that gives back the whole text of any earlier step."""
        self._fetch_tool = self._fetch_tool or fetch_tool(lambda: _current_call.get(_Call()).history.messages)
        return self._fetch_tool

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        options = context.options or {}
        if options.get("store", getattr(context.client, "STORES_BY_DEFAULT", False)):
            self._warn('Digest cannot compact history that the service stores: set default_options={"store": False}.')
        if getattr(context.client, "OTEL_PROVIDER_NAME", None) == "anthropic" and "cache_control" not in options:
            self._warn(
                'Claude caches nothing unless asked: set default_options={"cache_control": {"type": "ephemeral"}}.'
            )
        fixed_part = instructions_of(options) + json.dumps(tools_of(options), default=str)
        call = _Call(
            session_state=context.session.state if context.session else None,
            fixed_tokens=self._counter.text(fixed_part),
            # Gemini refuses a call that has lost its thought signature.
            drops_thinking="gemini" not in (model_of(context) or "").lower(),
            now=self._clock(),
        )
        _current_call.set(call)

        async def compact(messages: list[Message]) -> bool:
            # Anthropic reads only at breakpoints. Plain instructions have none, unless later middleware has added one.
            sent = context.options or {}
            call.caches_only_whole_prompts = "cache_control" in sent and isinstance(sent.get("instructions"), str)
            prompt = self._compact(messages, call)
            # Newer frameworks store what the context holds after the call, so it gets a list of its own.
            context.messages = list(messages)
            messages[:] = context.metadata[SENT_KEY] = prompt
            return call.state.cut is not None

        def calibrate(response: ChatResponse[Any]) -> None:
            if call.counted and (billed := input_tokens(response)):
                call.state.calibration.observe(call.counted, billed)
                cached = (response.usage_details or {}).get("cache_read_input_token_count")
                if call.cut_because == "paying" and cached is not None:
                    call.state.cut_loses_fixed_part = cached < call.fixed_tokens / 4
                self._save(call)

        # History may be loaded below this middleware. Only the call's strategy is sure to be given all of it.
        context.kwargs["compaction_strategy"] = compact
        await call_next()
        on_response(context, calibrate)

    async def __call__(self, messages: list[Message]) -> bool:
        # After a turn, the framework offers the stored history, which ends in a reply and is not to be changed.
        if not messages or messages[-1].role == "assistant":
            return False
        prompt = self._compact(messages, call := _Call())
        messages[:] = with_stand_ins(call.history.messages, prompt)
        return call.state.cut is not None

    def _compact(self, messages: Sequence[Message], call: _Call) -> list[Message]:
        call.history = History(originals(messages))
        call.state = self._load(call)
        prompt = self._advance(call)
        self._save(call)
        if call.state.calibration.to_billed(call.counted) > self.max_input_tokens:
            self._warn("Digest cannot meet its budget: the instructions, tools and current request leave no room.")
        if call.cut_because and call.state.cut:
            self.counters[f"cuts_{call.cut_because}"] += 1
            self.counters["clips"] += call.state.cut.clip_characters is not None
        return prompt

    def _load(self, call: _Call) -> State:
        if call.session_state and SESSION_KEY in call.session_state:
            return State.from_dict(call.session_state[SESSION_KEY])
        ends = call.history.earlier_calls()
        if ends and (saved := self._recent.get(call.history.content_hash(ends[-1]))):
            return State.from_dict(saved)
        state = State()
        if call.now is None:
            # With no clock and no usage, every decision follows from the history, so a restart can make them again.
            for end in ends:
                self._advance(_Call(history=History(call.history.messages[:end]), state=state))
        return state

    def _save(self, call: _Call) -> None:
        saved = call.state.to_dict()
        self._recent.put(call.history.content_hash(len(call.history.messages)), saved)
        if call.session_state is not None:
            call.session_state[SESSION_KEY] = saved

    def _advance(self, call: _Call) -> list[Message]:
        """Bring the call's state up to date, cutting if there is a reason to, and return the prompt to send."""
        history, state = call.history, call.state
        if state.cut and not history.matches(state.cut):
            state.cut = None
        prompt = history.prompt(state.cut, drops_thinking=call.drops_thinking)
        tokens = self._counter.messages(prompt)
        reason = self._reason_to_cut(call, tokens)
        if cut := self._plan(call, reason, tokens) if reason else None:
            state.cut, state.avoidable_cost, call.cut_because = cut, 0.0, reason
            prompt = history.prompt(cut, drops_thinking=call.drops_thinking)
            tokens = state.left_by_cut = self._counter.messages(prompt)
        state.last_call, call.counted = call.now, call.fixed_tokens + tokens
        return prompt

    def _room(self, call: _Call, limit: float) -> float:
        """Return how many counted tokens of messages make a prompt that is billed as `limit`."""
        return call.state.calibration.to_counted(limit) - call.fixed_tokens

    def _soft_limit(self, call: _Call) -> int:
        """Return the price line, if it is below the budget and leaves the conversation room to work in."""
        line = min(self.price_line or self.max_input_tokens, self.max_input_tokens)
        return line if self._room(call, line) * call.state.calibration.scale > line / 4 else self.max_input_tokens

    def _kept(self, call: _Call, times: float = 1) -> float:
        room = self._room(call, self._soft_limit(call))
        return max(min(times * self.keep_tokens / call.state.calibration.scale, room * _KEPT_SHARE), 0)

    def _reason_to_cut(self, call: _Call, tokens: int) -> _Reason | None:
        state = call.state
        unbilled = max(call.fixed_tokens + tokens - state.calibration.counted, 0)
        if tokens + unbilled * _ESTIMATE_ERROR > self._room(call, self._soft_limit(call) * 0.99):
            return "forced"
        # The next cut will find at least as much worth keeping as the last did.
        kept = max(self._kept(call), min(state.left_by_cut if state.cut else 0, self._kept(call, _MOST_KEPT_TIMES)))
        removable = max(tokens - kept, 0)
        # The rule for renting against buying: cut once the reads that a cut would have saved equal its price.
        state.avoidable_cost += removable * self.read_price
        if removable < tokens * _LEAST_REMOVED_SHARE:
            return None
        if call.now is not None and state.last_call is not None and call.now - state.last_call > self.cache_lifetime:
            return "free"
        rewritten = kept + call.fixed_tokens * (state.cut_loses_fixed_part or call.caches_only_whole_prompts)
        return "paying" if state.avoidable_cost > rewritten * (self.write_price - self.read_price) else None

    def _plan(self, call: _Call, reason: _Reason, tokens: int) -> Cut | None:
        """Return the cut to make, or None if no cut would shorten the prompt enough."""
        history = call.history
        boundaries, kept = history.boundaries(), self._kept(call)
        if not boundaries:
            return None

        def size(cut: Cut) -> int:
            return self._counter.messages(history.prompt(cut, drops_thinking=call.drops_thinking))

        cut = history.cut_at(self._tail_start(history, boundaries, kept * (1 - _DIGEST_SHARE)))
        undigested = size(cut)
        if reason != "forced" and undigested + kept * _DIGEST_SHARE > tokens * (1 - _LEAST_REMOVED_SHARE / 2):
            return None
        room = self._room(call, self.max_input_tokens) / (1 + _ESTIMATE_ERROR)
        allowed = min(max(kept - undigested, kept * _DIGEST_SHARE), max(room - undigested, room * _LEAST_DIGEST_SHARE))
        cut.clip_characters = _SHORTEST_CLIP_CHARACTERS
        usual = min(allowed, room - size(cut))
        most = min(self._kept(call, _MOST_KEPT_TIMES), tokens * (1 - _LEAST_REMOVED_SHARE), room) - undigested
        allowance = Allowance(usual, max(usual, most)).less(_DIGEST_FRAME_TOKENS)
        cut.clip_characters = None
        cut.user_words, cut.notes = write_digest(
            history, cut, allowance, self._counter.count, can_fetch=bool(self._fetch_tool)
        )
        if size(cut) > room:
            fits, too_long = _SHORTEST_CLIP_CHARACTERS, int(max(room, 0) * 8)
            while too_long - fits > max(fits // 50, 1):
                cut.clip_characters = (fits + too_long) // 2
                fits, too_long = (cut.clip_characters, too_long) if size(cut) <= room else (fits, cut.clip_characters)
            cut.clip_characters = fits
        return cut if size(cut) < tokens else None

    def _tail_start(self, history: History, boundaries: Sequence[int], tokens: float) -> int:
        """Return the earliest boundary whose tail has at most `tokens`. The newest step is kept in any case."""
        start, end = boundaries[-1], len(history.messages)
        for number in reversed(boundaries):
            tokens -= self._counter.messages(history.messages[history.replies[number] : end])
            if tokens < 0:
                break
            start, end = number, history.replies[number]
        return start

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            logger.warning(text)
