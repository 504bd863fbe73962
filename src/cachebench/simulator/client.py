"""The simulator as a framework chat client."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from agent_framework import ChatResponse, Content, FinishReason, Message, UsageDetails

from cachebench.buffered_client import BufferedClient
from cachebench.prompts.prompt import Prompt
from cachebench.simulator.engine import Completion, CompletionRequest, Simulator
from cachebench.simulator.model import AUTO, Reply

# Options with which a recorded reply, its recorded size and its cache read are billed in place of the model's own.
SCRIPTED_REPLY = "scripted_reply"
SCRIPTED_OUTPUT_TOKENS = "scripted_output_tokens"
READ_BETWEEN = "read_between"
# The request as a Prompt, from a caller that has flattened it already.
PROMPT = "prompt"
# The framework has no name for this part of the usage.
WRITTEN_1H = "cache_creation_1h_input_token_count"


class SimulatorClient(BufferedClient):
    def __init__(self, simulator: Simulator, clock: Callable[[], float] = lambda: 0.0) -> None:
        super().__init__()
        self._simulator = simulator
        self._clock = clock

    async def respond(self, messages: Sequence[Message], options: Mapping[str, Any], stream: bool) -> ChatResponse:
        choice = options.get("tool_choice") or AUTO
        if isinstance(choice, Mapping):
            choice = choice.get("required_function_name") or choice["mode"]
        request = CompletionRequest(
            options.get(PROMPT) or Prompt.of(messages, options),
            choice,
            options.get("max_tokens"),
            self._clock(),
            output_tokens=options.get(SCRIPTED_OUTPUT_TOKENS),
            read_between=options.get(READ_BETWEEN),
        )
        if scripted := options.get(SCRIPTED_REPLY):
            request = replace(request, scripted_reply=Reply(scripted.text, scripted.calls))
        return _as_response(self._simulator.complete(request))


def _as_response(completion: Completion) -> ChatResponse:
    text, calls = completion.reply
    contents = [Content.from_text(text)] if text else []
    contents += [Content.from_function_call(call.id, call.name, arguments=call.arguments) for call in calls]
    usage = UsageDetails(input_token_count=completion.input_tokens, output_token_count=completion.output_tokens)
    usage["cache_read_input_token_count"] = completion.cached_tokens
    if completion.written_tokens is not None:
        usage["cache_creation_input_token_count"] = completion.written_tokens
    if completion.written_1h_tokens:
        cast("dict[str, int]", usage)[WRITTEN_1H] = completion.written_1h_tokens
    return ChatResponse(
        messages=[Message("assistant", contents)],
        usage_details=usage,
        finish_reason=cast("FinishReason", completion.finish_reason),
    )
