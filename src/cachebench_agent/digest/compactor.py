"""Compact one request. The history, the stored state and the time go in, and the prompt and new state come out."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from cachebench_agent.conversation import Message, Request, Usage
from cachebench_agent.digest.cut import TOOL_NAME, Cut, prompt_of
from cachebench_agent.digest.fetch import Fetcher
from cachebench_agent.digest.history import History, is_empty
from cachebench_agent.digest.notes import write_digest
from cachebench_agent.digest.planning import Planner
from cachebench_agent.digest.policy import Limits, Policy, Reason
from cachebench_agent.digest.providers import ModelRules
from cachebench_agent.digest.selection import Allowance
from cachebench_agent.digest.state import Found, Saved, State, StateStore, find, records_of
from cachebench_agent.digest.tokens import TokenCounter, estimate_tokens

logger = logging.getLogger("cachebench_agent")


class Warnings:
    """Logs each cause once, since an agent would otherwise repeat it on every call."""

    def __init__(self) -> None:
        self._given: set[str] = set()

    def once(self, cause: str, detail: str = "") -> None:
        if cause not in self._given:
            self._given.add(cause)
            logger.warning("%s%s", cause, detail)

    @contextmanager
    def instead_of_failing(self, consequence: str) -> Iterator[None]:
        """Log an error in place of raising it. Only its type is logged, as its text may quote the conversation."""
        try:
            yield
        except Exception as error:
            self.once(f"Digest met a {type(error).__name__}, and {consequence}.")
            logger.debug("The error in full:", exc_info=True)


@dataclass
class Compaction:
    """One call's prompt. Each message is the very one that was given, a changed copy of it, or has no `original`."""

    messages: Sequence[Message]
    reason: Reason | None = None
    """Why this call made a new cut, if it did."""
    removed_tokens: int = 0
    """An estimate of how much smaller the prompt is than the request that was given."""
    records: dict[str, Saved] = field(default_factory=dict)
    """All that the next call needs from the store, for a door that keeps it with the conversation."""
    observe: Callable[[Usage], None] = lambda usage: None
    """Takes the call's bill, by which the next call's size is estimated. It updates the store and `records`."""
    history: History | None = None


@dataclass
class _Call:
    history: History
    state: State
    rules: ModelRules
    tool_tokens: int
    can_fetch: bool
    is_repeat: bool = False
    cache_is_cold: bool = False
    loses_fixed_part: bool = False
    fixed_tokens: int = 0
    tokens: int = 0
    """Of the prompt to send, without the fixed part."""
    reason: Reason | None = None


class Compactor:
    """Holds no conversation's state, so one serves any number of users and threads. It never raises."""

    def __init__(self, policy: Policy, count: Callable[[str], int] = estimate_tokens) -> None:
        self.policy = policy
        self.counters: Counter[str] = Counter()
        """Cuts by their reason, and clips."""
        self.warnings = Warnings()
        self._count = count
        self._counter = TokenCounter(self._count_or_estimate)
        self._fetcher = Fetcher()

    def compact(
        self,
        request: Request,
        store: StateStore,
        *,
        now: float | None,
        loses_fixed_part: bool = False,
        manual_thinking: bool = False,
        earlier: History | None = None,
    ) -> Compaction:
        """Return the messages to send in place of the request's.

        Args:
            request: The whole history, as the host has it.
            store: Where earlier calls left their state, and where this one leaves its own.
            now: The time in seconds. None says that this door sees neither time nor bills.
            loses_fixed_part: Whether a cut is known to take the instructions and tools out of the cache too.
            manual_thinking: Whether the request gives Claude a fixed thinking budget.
            earlier: The `history` of the previous call's result, which saves reading its messages again.
        """
        rules = ModelRules.of(request.model, manual_thinking=manual_thinking)
        with self.warnings.instead_of_failing("sent the conversation uncompacted"):
            history = self._fetcher.with_answers(History(request.messages, earlier))
            can_fetch = any(tool.name == TOOL_NAME for tool in request.tools)
            found = Found(State(), history.steps)
            with self.warnings.instead_of_failing("could not read its state"):
                found = find(history, store)
            call = _Call(history, found.state, rules, self._counter.tools(request.tools), can_fetch, found.is_repeat)
            call.loses_fixed_part, stored_cut = loses_fixed_part, found.state.cut
            self._catch_up(call, found.missed, now)
            return self._finish(call, self._advance(call), store, stored_cut)
        # An earlier call may have been cut, and thinking that was written after that cut is refused without it.
        kept = map(rules.without_bound_thinking, request.messages)
        return Compaction(
            [new for new, old in zip(kept, request.messages, strict=True) if new is old or not is_empty(new)]
        )

    def _catch_up(self, call: _Call, missed: Sequence[int], now: float | None) -> None:
        """Allow for what has happened since the state was stored: calls that it does not know of, and time."""
        history, state = call.history, call.state
        if now is None:
            # With no clock and no bills, every decision follows from the history, so it can be made again.
            earlier = None
            for end in missed:
                earlier = History(history.messages[: history.index(end)], earlier)
                self._advance(_Call(earlier, state, call.rules, call.tool_tokens, call.can_fetch))
        elif missed and call.rules.any_bound(history.dialogue[missed[0] :]) and self._may_have_been_cut(call):
            # Nobody knows what those calls were sent, so their thinking may be bound to a cut that is lost.
            state.thinking_from, call.cache_is_cold = history.settled, True
        if now is not None and state.last_call is not None and now - state.last_call > self.policy.cache_lifetime:
            call.cache_is_cold = True
        state.last_call = now

    def _may_have_been_cut(self, call: _Call) -> bool:
        """Only a history that is far smaller than what a cut leaves is sure to have been sent as it is."""
        tokens = call.tool_tokens + self._counter.messages(call.history.messages)
        return tokens > min(self.policy.keep_tokens, self.policy.price_line or 10**9, self.policy.max_input_tokens) / 4

    def _advance(self, call: _Call) -> list[Message]:
        """Bring the call's state up to date, cutting if there is a reason to, and return the prompt to send."""
        history, state = call.history, call.state
        instruction_tokens = self._counter.messages(history.instructions())
        call.fixed_tokens = call.tool_tokens + instruction_tokens
        limits = Limits(self.policy, state, call.fixed_tokens)
        prompt = prompt_of(history, state.cut, call.rules, state.thinking_from)
        call.tokens = self._counter.messages(prompt) - instruction_tokens
        if not call.is_repeat:
            state.avoidable_cost += limits.removable(call.tokens) * self.policy.prices[0]
        loses_fixed_part = call.loses_fixed_part or state.cut_loses_fixed_part
        reason = limits.reason_to_cut(
            call.tokens,
            unseen=self._unseen_reasoning(call),
            cache_is_cold=call.cache_is_cold,
            loses_fixed_part=loses_fixed_part,
        )
        if call.is_repeat and reason != "forced":
            # The host may go on from either reply, so both must have been written after the same prompt.
            reason = None
        planner = Planner(history, limits, call.rules, self._counter, partial(self._written, call))
        if cut := planner.plan(call.tokens, forced=reason == "forced") if reason else None:
            state.cut, state.avoidable_cost, state.thinking_from, call.reason = cut, 0.0, cut.made_from, reason
            prompt = prompt_of(history, cut, call.rules, state.thinking_from)
            state.left_by_cut = planner.size(cut)
            state.removed_tokens += call.tokens - state.left_by_cut
            call.tokens = state.left_by_cut
        return prompt

    def _unseen_reasoning(self, call: _Call) -> int:
        """Reasoning comes back encrypted or summarised, and is billed in full. The last reply's bill tells its size."""
        history = call.history
        if call.is_repeat or not history.steps:
            return 0
        reply = [message for message in history.dialogue[history.steps[-1] :] if message.role == "assistant"]
        if not any(attachment.kind == "thinking" for message in reply for attachment in message.attachments):
            return 0
        return max(call.state.output_tokens - self._counter.messages(reply), 0)

    def _written(self, call: _Call, cut: Cut, allowance: Allowance) -> Cut:
        with self.warnings.instead_of_failing("removed old messages without leaving notes of them"):
            count = self._count_or_estimate
            return write_digest(call.history, cut, allowance, count, call.state.cut, can_fetch=call.can_fetch)
        return cut

    def _finish(self, call: _Call, prompt: list[Message], store: StateStore, stored_cut: Cut | None) -> Compaction:
        state = call.state
        if call.reason and state.cut:
            self.counters[f"cuts_{call.reason}"] += 1
            self.counters["clips"] += state.cut.clip_characters is not None
        if state.calibration.billed_for(call.fixed_tokens + call.tokens) > self.policy.max_input_tokens:
            self._warn_of_overflow(call)

        def save(*, with_cut: bool) -> None:
            cuts, own = records_of(state, call.history)
            compaction.records = cuts | own
            with self.warnings.instead_of_failing("could not store its state"):
                for key, saved in (compaction.records if with_cut else own).items():
                    store.put(key, saved)

        def observe(usage: Usage) -> None:
            if usage.input:
                state.output_tokens = usage.output or 0
                state.calibration.observe(call.fixed_tokens + call.tokens, usage.input)
                if call.reason == "paying" and usage.cached is not None:
                    state.cut_loses_fixed_part = usage.cached < call.fixed_tokens / 4
                save(with_cut=False)

        removed = round(state.removed_tokens * state.calibration.scale)
        compaction = Compaction(prompt, call.reason, removed, observe=observe, history=call.history)
        save(with_cut=state.cut is not stored_cut)
        return compaction

    def _warn_of_overflow(self, call: _Call) -> None:
        history = call.history
        request = history.request_before(len(history.dialogue))
        sizes = {
            "the instructions": call.fixed_tokens - call.tool_tokens,
            "the tools' schemas": call.tool_tokens,
            "the current request": self._counter.messages(history.dialogue[request.start : request.stop]),
            "the context added to this call": self._counter.messages(history.context()),
            "what the provider adds": round(call.state.calibration.billed_for(call.fixed_tokens)) - call.fixed_tokens,
        }
        largest = max(sizes, key=sizes.__getitem__)
        self.warnings.once(
            f"Digest cannot meet its budget of {self.policy.max_input_tokens:,} tokens. "
            f"The largest part that it may not shorten is {largest}",
            f", with about {sizes[largest]:,}.",
        )

    def _count_or_estimate(self, text: str) -> int:
        if self._count is not estimate_tokens:
            with self.warnings.instead_of_failing("estimated a text that the tokenizer could not count"):
                return self._count(text)
        return estimate_tokens(text)
