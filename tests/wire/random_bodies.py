"""Random bodies of valid requests, with the oddities that real clients send. `chance` is a seeded `Random`."""

import json

PICTURE = "data:image/png;base64,iVBORw0KGgo="
_WORDS = ["a", "\ud83d", "data: [DONE]", "a\nb", '"}]', "\x00", "\\u", "日本語", "😀", "\u2028", "TL-4F9A21"]
_VALUES = [None, True, 2**70, 1e-300, "é", [1, [{}]], {"cache_control": {}}]


def _text(chance):
    return " ".join(chance.choices(_WORDS, k=chance.choice([1, 3, 200])))


def _unknown(chance):
    return {"x_new": chance.choice(_VALUES)} if _toss(chance) else {}


def _toss(chance):
    return chance.random() < 0.5


def _some(chance, *options):
    return [dict(part) for part in chance.choices(options, k=chance.randint(0, 2))] if options else []


def _content(chance, text_type, *others):
    if _toss(chance):
        return _text(chance)
    texts = [{"type": text_type, "text": _text(chance)} | _unknown(chance) for _ in range(chance.randint(1, 2))]
    parts = texts + _some(chance, *others)
    return chance.sample(parts, len(parts))


def _steps(chance):
    """Yield, for each reply, whether the user speaks before it, and the ids of its calls."""
    calls = []
    for step in range(chance.randint(1, 6)):
        speaks = not calls or _toss(chance)
        calls = [f"call_{step}_{number}" for number in range(chance.randint(0, 2))]
        yield speaks, calls


def chat(chance):
    media = {"type": "image_url", "image_url": {"url": PICTURE}}, {"type": "new_part", "value": 1}
    reasoning = [{}, {"reasoning_content": "Hm."}, {"reasoning_details": [{"text": "Hm.", "signature": "c2ln"}]}]
    messages = [{"role": "developer", "content": _content(chance, "text")}] * _toss(chance)
    for speaks, calls in _steps(chance):
        messages += [{"role": "user", "content": _content(chance, "text", *media)} | _unknown(chance)] * speaks
        reply = {"role": "assistant", "content": None if calls and _toss(chance) else _content(chance, "text")}
        made = [
            {"id": call, "type": "custom", "custom": {"name": "patch", "input": _text(chance)}}
            if _toss(chance)
            else {"id": call, "type": "function", "function": {"name": "run", "arguments": '{"a": 1}'}}
            | _unknown(chance)
            for call in calls
        ]
        messages.append(reply | ({"tool_calls": made} if made else {}) | chance.choice(reasoning))
        messages += [{"role": "tool", "tool_call_id": call, "content": _content(chance, "text")} for call in calls]
    messages.append({"role": "user", "content": "Go on."})
    tools = [{"type": "function", "function": {"name": "run", "parameters": {}}}]
    return {"model": "some-model", "messages": messages, "tools": tools} | _unknown(chance)


def responses(chance):
    image = {"type": "input_image", "image_url": PICTURE}
    extras = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e"}, {"type": "web_search_call"}
    items = _some(chance, {"type": "additional_tools", "role": "developer", "tools": [{"type": "custom", "name": "x"}]})
    for speaks, calls in _steps(chance):
        items += [{"role": "user", "content": _content(chance, "input_text", image)} | _unknown(chance)] * speaks
        items += _some(chance, *extras)
        items.append({"type": "message", "role": "assistant", "content": _content(chance, "output_text")})
        kinds = [chance.choice(["function_call", "custom_tool_call"]) for _ in calls]
        for call, kind in zip(calls, kinds, strict=True):
            field = "arguments" if kind == "function_call" else "input"
            items.append({"type": kind, "call_id": call, "name": "run", field: _text(chance)} | _unknown(chance))
        for call, kind in zip(calls, kinds, strict=True):
            items.append({"type": f"{kind}_output", "call_id": call, "output": _content(chance, "input_text", image)})
    items.append({"role": "user", "content": "Go on."})
    instructions = {"instructions": _text(chance)} if _toss(chance) else {}
    return {"model": "some-model", "input": items, "store": False} | instructions | _unknown(chance)


def messages(chance):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo="}}
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}, {"type": "redacted_thinking", "data": "e"}
    history, results = [], []
    for speaks, calls in _steps(chance):
        said = _content(chance, "text", image, {"type": "new_block"}) if speaks else []
        if results and isinstance(said, str):
            said = [{"type": "text", "text": said}]
        history.append({"role": "user", "content": results + said if results else said} | _unknown(chance))
        made = [{"type": "tool_use", "id": call, "name": "run", "input": {"a": _text(chance)}} for call in calls]
        reply = [*_some(chance, *thinking), {"type": "text", "text": _text(chance)} | _unknown(chance), *made]
        history.append({"role": "assistant", "content": reply})
        results = [
            {"type": "tool_result", "tool_use_id": call, "content": _content(chance, "text", image)} | _unknown(chance)
            for call in calls
        ]
    history.append({"role": "user", "content": [*results, {"type": "text", "text": "Go on."}]})
    system = {"system": _content(chance, "text")} if _toss(chance) else {}
    tools = [{"name": "run", "input_schema": {}}]
    return {"model": "some-model", "messages": history, "tools": tools} | system | _unknown(chance)


BODIES = {"chat": chat, "responses": responses, "messages": messages}


def _places_in(value):
    """Yield each container in a JSON value with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places_in(value[key])


def damage(value, chance):
    """Return a copy of a JSON value with a few parts deleted or replaced."""
    value = json.loads(json.dumps(value))
    for _ in range(chance.randint(1, 3)):
        if places := list(_places_in(value)):
            holder, key = chance.choice(places)
            if chance.random() < 0.3:
                del holder[key]
            else:
                odd = [None, 0, -1.5, True, "", "tool", "\udc00", [], [None], [[]], [{}], {}, {"type": []}]
                holder[key] = chance.choice(odd)
    return value
