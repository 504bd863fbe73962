"""Tell which API a request is for."""

from cachebench_agent.wire.api import Api
from cachebench_agent.wire.chat import ChatCompletions
from cachebench_agent.wire.content import Json, objects, parts_of
from cachebench_agent.wire.messages import Messages
from cachebench_agent.wire.responses import Responses

APIS: dict[str, Api] = {api.name: api for api in (ChatCompletions(), Responses(), Messages())}

_ONLY_IN_MESSAGES = frozenset(("tool_use", "tool_result", "image", "document", "redacted_thinking"))


def api_of_path(path: str) -> Api | None:
    """Return the API that `path` calls a model through. Other routes, such as one that counts tokens, have none."""
    return next((api for api in APIS.values() if path.rstrip("/").endswith(api.path)), None)


def api_of_body(body: Json) -> Api:
    """A conversation of plain text and no tools is the same in Chat Completions and Messages, so either will do."""
    if "messages" not in body:
        return APIS["responses"]
    parts = (part for message in objects(body["messages"]) for part in parts_of(message.get("content")))
    is_messages = (
        "system" in body
        or any("name" in tool for tool in objects(body.get("tools")))
        or any(part.get("type") in _ONLY_IN_MESSAGES or "signature" in part for part in parts)
    )
    return APIS["messages" if is_messages else "chat"]
