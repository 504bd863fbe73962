"""Cache markers in a compacted request. A provider that takes them reads its cache only where one has stood."""

from itertools import chain

from cachebench_agent.wire.api import Api
from cachebench_agent.wire.bodies import once_per_item
from cachebench_agent.wire.content import MARKERS, Json, parts_of, with_marker, without

_MOST_MARKERS = 4


def markers_of(api: Api, body: Json) -> list[Json]:
    """Return each marker as a one-field object, in the order of the prompt. The request's own follows its last part."""
    lists = (body.get(name) for name in ("tools", "system", api.history_field))
    return [*chain(*map(_markers_in, lists)), *_markers_on(body)]


def with_markers_kept(api: Api, given: Json, compacted: Json) -> Json:
    """Mark the end of the instructions, so that they stay cached through a cut, and replace a marker that a cut took.

    A client that asks for no caching gets none. Each added marker copies the next of the client's own, since
    Anthropic refuses one that outlives a marker before it.
    """
    given_history = _history(api, given)
    opening = _opening(given_history)
    later = [*_markers_in(given_history[opening:]), *_markers_on(given)]
    if not later:
        return compacted
    history = list(_history(api, compacted))
    if not _markers_on(given) and not _markers_in(history[opening:]):
        _mark_last(api, history, len(history), later[-1])
    body = compacted | {api.history_field: history}
    is_marked = bool(_markers_in(history[:opening] or body.get("system") or body.get("tools")))
    # `instructions` in Responses is a string, which cannot be marked.
    can_mark = opening or body.get("system") or (body.get("tools") and "cache_control" in later[0])
    if is_marked or not can_mark or not _make_room(api, body, opening):
        return body
    if opening:
        _mark_last(api, history, opening, later[0])
        return body
    field = "system" if body.get("system") else "tools"
    return body | {field: _with_marker_in(field, body, later[0])}


def _with_marker_in(field: str, body: Json, marker: Json) -> list[Json]:
    parts = parts_of(body[field])
    # A deferred tool is not in the cached prefix, and may not be marked.
    end = max((place for place, part in enumerate(parts, 1) if not part.get("defer_loading")), default=0)
    return [*with_marker(parts[:end], marker), *parts[end:]]


def _history(api: Api, body: Json) -> list[Json]:
    history = body.get(api.history_field)
    return history if isinstance(history, list) else []


def _opening(history: list[Json]) -> int:
    """Return how many of the first items are instructions."""
    others = (place for place, item in enumerate(history) if item.get("role") not in ("system", "developer"))
    return next(others, len(history))


def _mark_last(api: Api, history: list[Json], end: int, marker: Json) -> None:
    """Mark the last item before `end` that can be. Not every API takes a marker on a reply."""
    for place in reversed(range(end)):
        item = history[place]
        field = "output" if item.get("type") == "function_call_output" else "content"
        if item.get(field) and item.get("role", "tool" if field == "output" else "assistant") != "assistant":
            history[place] = item | {field: with_marker(parts_of(item[field], api.text_type), marker)}
            return


def _make_room(api: Api, body: Json, opening: int) -> bool:
    """If a request has all the markers that it may, give up the oldest in its history, unless that is the only one."""
    if len(markers_of(api, body)) < _MOST_MARKERS:
        return True
    history = body[api.history_field]
    if len([*_markers_in(history[opening:]), *_markers_on(body)]) < 2:
        return False
    for place, item in enumerate(history[opening:], opening):
        parts = list(parts_of(item.get("content")))
        for index, part in enumerate(parts):
            if _markers_on(part):
                parts[index] = without(part, *MARKERS)
                history[place] = item | {"content": parts}
                return True
    return False


def _markers_on(fields: Json) -> list[Json]:
    return [{name: fields[name]} for name in MARKERS if isinstance(fields.get(name), dict)]


def _markers_in(items: object) -> list[Json]:
    return [marker for item in items for marker in _markers_of_item(item)] if isinstance(items, list) else []


@once_per_item
def _markers_of_item(item: Json) -> list[Json]:
    """Look only where content stands: a tool's arguments or schema may have a field of the same name."""
    return (
        [*_markers_in(item.get("content") or item.get("output")), *_markers_on(item)] if isinstance(item, dict) else []
    )
