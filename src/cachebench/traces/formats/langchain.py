"""LangChain's and LangGraph's messages, from `messages_to_dict`, `model_dump` or `dumps`."""

from cachebench.traces.dialects import is_message, unwrapped
from cachebench.traces.fields import Json, first, holds, object_at
from cachebench.traces.formats import Format, Rank
from cachebench.traces.layouts import conversations_in


def _is_own(item: Json) -> bool:
    is_named = "lc" in item or (item.get("type") in ("human", "ai") and "role" not in item)
    return (is_named or "response_metadata" in item) and is_message(item)


def _plain(item: Json) -> list[Json] | None:
    if not _is_own(item):
        return None
    message = unwrapped(item)
    response, extra = object_at(message, "response_metadata"), object_at(message, "additional_kwargs")
    return [
        {
            **message,
            "model": first(response, "model_name", "model", "model_id"),
            "model_provider": response.get("model_provider"),
            "service_tier": response.get("service_tier"),
            "created_at": first(message, "created_at") or first(response, "created_at"),
            "usage": message.get("usage_metadata") or first(response, "token_usage", "usage"),
            "tool_calls": message.get("tool_calls") or extra.get("tool_calls"),
        }
    ]


FORMAT = Format(
    "langchain", lambda record: holds(record, _is_own), lambda log: conversations_in(log, _plain), Rank.OWN_MESSAGES
)
