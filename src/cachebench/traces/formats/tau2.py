"""The results of tau2-bench. The user is a model too, and only the agent's calls are the conversation's."""

from collections.abc import Iterator

from cachebench.traces.dialects import read_instructions, read_tools
from cachebench.traces.fields import Json, label, object_at, objects
from cachebench.traces.formats import Format, Found
from cachebench.traces.logs import Log
from cachebench.traces.usage import call_of, fill_in


def _is_simulation(record: Json) -> bool:
    return "termination_reason" in record and "task_id" in record and "messages" in record


def _recognises(record: Json) -> bool:
    return _is_simulation(record) or any(map(_is_simulation, objects(record.get("simulations"))))


def _read(log: Log) -> Iterator[Found]:
    for record in log.records():
        environment = object_at(record, "info", "environment_info")
        model = label(object_at(record, "info", "agent_info").get("llm"))
        for simulation in objects(record.get("simulations")) or [record]:
            builder = log.builder(simulation.get("id"))
            builder.trace.instructions = read_instructions(simulation.get("policy") or environment.get("policy"))
            builder.trace.tools = read_tools(list(object_at(environment, "tool_defs").values()))
            for place, message in enumerate(objects(simulation.get("messages"))):
                role = message.get("role")
                if role == "assistant" and (place or message.get("usage")):
                    call = call_of(object_at(message, "raw_data"), builder.remarks)
                    fill_in(call, call_of({"model": model} | message, builder.remarks))
                    builder.add(message, call)
                elif message.get("requestor") == "user" or (role == "user" and message.get("tool_calls")):
                    builder.note("uses of the user's own tools left out, which the agent never saw", role == "user")
                else:
                    builder.add(message | {"tool_call_id": message.get("id")})
            yield builder.trace


FORMAT = Format("tau2", _recognises, _read)
