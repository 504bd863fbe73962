"""A Microsoft Agent Framework session, from `AgentSession.to_dict`. It has neither instructions nor tools."""

from collections.abc import Iterator

from cachebench.errors import InputError
from cachebench.traces.fields import Json
from cachebench.traces.formats import Format, Found
from cachebench.traces.layouts import conversations_in
from cachebench.traces.logs import Log


def _recognises(record: Json) -> bool:
    is_message = record.get("type") == "message" and "contents" in record and "role" in record
    return is_message or (record.get("type") == "session" and "session_id" in record and "state" in record)


def _read(log: Log) -> Iterator[Found]:
    found = list(conversations_in(log))
    if not found:
        raise InputError(
            f"{log.file} is an Agent Framework session without messages: a service or a history provider holds them. "
            "Record the agent's calls with cachebench_agent.Recorder."
        )
    return iter(found)


FORMAT = Format("agent-framework", _recognises, _read)
