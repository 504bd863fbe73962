"""Pydantic AI's message history, from `all_messages_json`: requests and responses, each made of parts."""

from collections.abc import Iterator

from cachebench.traces.fields import Json, as_list, holds, object_at, objects
from cachebench.traces.formats import Format, Found, Rank
from cachebench.traces.layouts import SENT_INSTRUCTIONS, conversations_in
from cachebench.traces.logs import Log


def _is_own(item: Json) -> bool:
    return item.get("kind") in ("request", "response") and isinstance(item.get("parts"), list)


def _read(log: Log) -> Iterator[Found]:
    instructions = None

    def plain(item: Json) -> list[Json] | None:
        nonlocal instructions
        if not _is_own(item):
            return None
        if item["kind"] == "request":
            instructions = item.get("instructions")
            return [_sent(part) for part in objects(item["parts"])]
        reply = {key: item.get(key) for key in ("usage", "model_name", "provider_name", "timestamp")}
        reply |= {"role": "assistant", "content": [_produced(part) for part in objects(item["parts"])]}
        return [reply | {SENT_INSTRUCTIONS: instructions} if instructions else reply]

    return conversations_in(log, plain)


def _sent(part: Json) -> Json:
    kind, content = part.get("part_kind"), part.get("content")
    if kind == "tool-return" or (kind == "retry-prompt" and part.get("tool_name")):
        return {"role": "tool", "tool_call_id": part.get("tool_call_id"), "content": content}
    if kind == "user-prompt":
        content = [{"type": object_at(one).get("kind")} if object_at(one) else one for one in as_list(content)]
    return {"role": "system" if kind == "system-prompt" else "user", "content": content}


def _produced(part: Json) -> Json:
    kind = part.get("part_kind")
    return part | {"type": kind} if kind in ("text", "tool-call") else {"type": kind}


FORMAT = Format("pydantic-ai", lambda record: holds(record, _is_own), _read, Rank.OWN_MESSAGES)
