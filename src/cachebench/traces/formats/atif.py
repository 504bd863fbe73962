"""Harbor's Agent Trajectory Interchange Format: a step for each message, with a reply's tool results inside it."""

from collections.abc import Iterator

from cachebench.traces.builder import TraceBuilder
from cachebench.traces.dialects import read_tools
from cachebench.traces.fields import Json, label, object_at, objects, time_of
from cachebench.traces.formats import Format, Found
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench_agent.wire.usage import read_usage


def _recognises(record: Json) -> bool:
    return str(record.get("schema_version")).startswith("ATIF")


def _read(log: Log) -> Iterator[Found]:
    for record in log.records():
        yield from _trajectory(record, log, subagent=False)


def _trajectory(record: Json, log: Log, *, subagent: bool) -> Iterator[Found]:
    builder = log.builder(record.get("trajectory_id") or record.get("session_id"), subagent=subagent)
    agent = object_at(record, "agent")
    builder.trace.tools = read_tools(agent.get("tool_definitions"))
    for step in objects(record.get("steps")):
        if object_at(step, "extra", "context_management"):
            builder.compaction()
        elif step.get("source") == "agent":
            _reply(step, builder, label(step.get("model_name") or agent.get("model_name")))
        else:
            builder.add(
                {"role": "system" if step.get("source") == "system" else "user", "content": step.get("message")}
            )
    if record.get("continued_trajectory_ref"):
        builder.note("continuations in another file, which is read as a conversation of its own")
    yield builder.trace
    for inside in objects(record.get("subagent_trajectories")):
        yield from _trajectory(inside, log, subagent=True)


def _reply(step: Json, builder: TraceBuilder, model: str | None) -> None:
    metrics, tool_calls = object_at(step, "metrics"), objects(step.get("tool_calls"))
    call = TraceCall(time_of(step, builder.remarks), model, read_usage(object_at(metrics, "extra") | metrics))
    is_call = not step.get("is_copied_context") and step.get("llm_call_count") != 0
    builder.add(
        {"role": "assistant", "content": step.get("message"), "tool_calls": tool_calls}, call if is_call else None
    )
    for result in objects(object_at(step, "observation").get("results")):
        if tool_calls:
            builder.result(result.get("source_call_id"), result.get("content"))
        elif result.get("content"):
            builder.add({"role": "user", "content": result["content"]})


FORMAT = Format("atif", _recognises, _read)
