"""The simulated provider: a cache and a model behind one call."""

import threading
from dataclasses import dataclass

from cachebench.prompts.prompt import Prompt
from cachebench.prompts.tokens import get_tokenizer
from cachebench.simulator.cache import CacheUse, PromptCache
from cachebench.simulator.cache_rules import ONE_HOUR
from cachebench.simulator.model import AUTO, Model, Reply
from cachebench.simulator.profile import Profile


@dataclass(frozen=True)
class CompletionRequest:
    """The last three fields replay a recorded call.

    A `scripted_reply` is given in place of the model's own, `output_tokens` is billed in place of its count, and the
    tokens that are read from the cache are brought within `read_between`.
    """

    prompt: Prompt
    tool_choice: str = AUTO
    max_tokens: int | None = None
    clock: float = 0.0
    use_cache: bool = True
    one_hour_cache: bool = False
    marks_opening: bool = True
    reasoning_tokens: int = 0
    scripted_reply: Reply | None = None
    output_tokens: int | None = None
    read_between: tuple[int, int] | None = None


@dataclass(frozen=True)
class Completion:
    """`written_1h_tokens` is part of `written_tokens`, and `reasoning_tokens` of `output_tokens`."""

    reply: Reply
    cut: bool
    input_tokens: int
    cached_tokens: int
    written_tokens: int | None
    written_1h_tokens: int
    output_tokens: int
    reasoning_tokens: int

    @property
    def finish_reason(self) -> str:
        return "length" if self.cut else "tool_calls" if self.reply.calls else "stop"


class Simulator:
    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.tokenizer = get_tokenizer(profile.tokenizer, profile.token_scale or 1.0)
        self._cache = PromptCache(profile.cache, self.tokenizer)
        self._model = Model(profile.habits, self.tokenizer)
        self._lock = threading.Lock()

    def complete(self, request: CompletionRequest) -> Completion:
        lifetime = ONE_HOUR if request.one_hour_cache and self.profile.cache.sells_one_hour else None
        rules = self.profile.cache.lasting(lifetime)
        if request.use_cache:
            with self._lock:
                use = self._cache.use(
                    request.prompt, request.tool_choice, request.clock, lifetime, marks_opening=request.marks_opening
                )
        else:
            use = CacheUse(request.prompt.tokens(self.tokenizer), 0, 0)
        if request.read_between:
            least, most = request.read_between
            read = min(max(use.read, least), most, use.tokens)
            use = CacheUse(use.tokens, read, max(use.read + use.written - read, 0))
        written = use.written if rules.bills_writes else 0
        whole = request.scripted_reply or self._model.reply(request.prompt, request.tool_choice)
        reply, reasoning = whole, request.reasoning_tokens
        if request.max_tokens is not None:
            reasoning = min(reasoning, request.max_tokens)
            reply = self._cut(whole, request.max_tokens - reasoning)
        output = reasoning + self.output_tokens(reply)
        return Completion(
            reply=reply,
            cut=reply != whole,
            input_tokens=use.tokens,
            cached_tokens=use.read,
            written_tokens=written if rules.reports_writes else None,
            written_1h_tokens=written if rules.one_hour_writes and rules.reports_writes else 0,
            output_tokens=output if request.output_tokens is None else request.output_tokens,
            reasoning_tokens=reasoning,
        )

    def output_tokens(self, reply: Reply) -> int:
        texts = [reply.text, *(call.name + call.arguments for call in reply.calls)]
        return sum(self.tokenizer.count_tokens(text) for text in texts if text)

    def _cut(self, reply: Reply, tokens: int) -> Reply:
        if not tokens:
            return Reply()
        calls = tuple(call._replace(arguments=self.tokenizer.cut(call.arguments, tokens)) for call in reply.calls)
        return Reply(self.tokenizer.cut(reply.text, tokens), calls)
