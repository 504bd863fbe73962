"""A saved `RunState` of the OpenAI Agents SDK: the input, each model response, and the items that tools returned."""

from collections.abc import Iterator

from cachebench.errors import InputError
from cachebench.traces.builder import TraceBuilder
from cachebench.traces.fields import Json, label, object_at, objects
from cachebench.traces.formats import Format, Found
from cachebench.traces.logs import HOW_TO_RECORD, Log
from cachebench.traces.model import TraceCall
from cachebench_agent.wire.usage import read_usage


def _recognises(record: Json) -> bool:
    return "original_input" in record and "model_responses" in record


def _read(log: Log) -> Iterator[Found]:
    for number, state in enumerate(log.records(), 1):
        if not (responses := objects(state.get("model_responses"))):
            raise InputError(f"{log.file} is an OpenAI Agents SDK run state that was saved before any model response.")
        builder = log.builder(state.get("conversation_id") or f"{log.file}#{number}")
        given = state.get("original_input")
        _add_input(objects(given) if isinstance(given, list) else [{"role": "user", "content": given}], builder)
        items = (object_at(item, "raw_item") for item in objects(state.get("generated_items")))
        results = {label(item.get("call_id")): item for item in items if str(item.get("type")).endswith("_output")}
        for response in responses:
            usage = object_at(response, "usage")
            details = next(iter(objects(usage.get("input_tokens_details"))), usage.get("input_tokens_details"))
            call = TraceCall(usage=read_usage(usage | {"input_tokens_details": details}))
            call.key = hash((label(response["response_id"]), call.input)) if response.get("response_id") else None
            builder.bill(call)
            for item in objects(response.get("output")):
                call.reply = builder.add(item, part_of=call.reply)
            for item in objects(response.get("output")):
                if result := results.pop(label(item.get("call_id")), None):
                    builder.add(result)
        yield builder.trace


def _add_input(items: list[Json], builder: TraceBuilder) -> None:
    """The input holds the replies of earlier runs. They were calls too, though the state lacks their usage."""
    call = None
    for item in items:
        kind = str(item.get("type"))
        if item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call"):
            if call is None:
                builder.bill(call := TraceCall())
                builder.remarks[f"calls of earlier runs, whose usage a run state lacks: {HOW_TO_RECORD}"] += 1
            call.reply = builder.add(item, part_of=call.reply)
        else:
            call = None
            builder.add(item)


FORMAT = Format("openai-agents", _recognises, _read)
