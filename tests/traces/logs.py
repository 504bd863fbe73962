"""Write one conversation, with its usage, as each client logs it. A conversation is a list of calls."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

from tests.traces.layouts import lines

MODEL = "model-1"
START = 1_780_000_000


class Call(NamedTuple):
    """`asked` is the user message before the call, and `found` the result of the tool that its reply calls."""

    number: int
    asked: str | None
    said: str
    found: str | None
    input: int
    cached: int
    output: int

    @property
    def time(self):
        return START + 60 * self.number

    @property
    def iso(self):
        return datetime.fromtimestamp(self.time, UTC).isoformat()

    @property
    def id(self):
        return f"call_{self.number}"

    @property
    def arguments(self):
        return {"page": self.number}

    @property
    def fresh(self):
        return self.input - self.cached

    def if_tool(self, *items):
        return [] if self.found is None else list(items)

    def if_asked(self, *items):
        return [] if self.asked is None else list(items)


def calls_of(*turns):
    """Each turn is a question, any results of tools, and an answer."""
    steps = [
        (None if place else asked, "Looking." if found is not None else answer, found)
        for asked, *results, answer in turns
        for place, found in enumerate([*results, None])
    ]
    return [Call(number, *step, 1000 * (number + 1), 900 * number, 10 + number) for number, step in enumerate(steps)]


def reply(call):
    tool = {"id": call.id, "type": "function", "function": {"name": "search", "arguments": json.dumps(call.arguments)}}
    return {"role": "assistant", "content": call.said, "tool_calls": call.if_tool(tool)}


def question(call):
    return call.if_asked({"role": "user", "content": call.asked})


def result(call):
    return call.if_tool({"role": "tool", "tool_call_id": call.id, "content": call.found})


def prompts(calls):
    """Yield each call with the messages that it was sent."""
    history = []
    for call in calls:
        history += question(call)
        yield call, list(history)
        history += [reply(call), *result(call)]


def usage(call):
    details = {"cached_tokens": call.cached}
    return {"prompt_tokens": call.input, "completion_tokens": call.output, "prompt_tokens_details": details}


def response(call):
    choices = [{"message": reply(call)}]
    return {
        "id": f"chatcmpl-{call.number}",
        "model": MODEL,
        "created": call.time,
        "choices": choices,
        "usage": usage(call),
    }


def claude_lines(calls, session="s", parent=None, **more):
    """Each block of a reply is a line, and only the last has the whole output."""
    written = []

    def add(call, kind, message):
        previous = written[-1]["uuid"] if written else parent
        own = f"{session}-{call.number}-{len(written)}"
        line = {"parentUuid": previous, "isSidechain": False, "sessionId": session, **more, "type": kind}
        written.append(line | {"message": message, "uuid": own, "timestamp": call.iso})

    for call in calls:
        for message in question(call):
            add(call, "user", message)
        tool = {"type": "tool_use", "id": call.id, "name": "search", "input": call.arguments}
        blocks = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": call.said}, *call.if_tool(tool)]
        for block in blocks:
            counts = {"input_tokens": call.fresh, "cache_read_input_tokens": call.cached}
            counts["output_tokens"] = call.output if block is blocks[-1] else 1
            message = {"id": f"msg_{call.number}", "role": "assistant", "model": MODEL, "content": [block]}
            add(call, "assistant", message | {"usage": counts})
        for block in call.if_tool({"type": "tool_result", "tool_use_id": call.id, "content": call.found}):
            add(call, "user", {"role": "user", "content": [block]})
    return written


def codex_line(kind, time="2026-01-01T00:00:00Z", /, **payload):
    return {"timestamp": time, "type": kind, "payload": payload}


def codex_lines(calls, session="s", order="items results count"):
    written = [codex_line("session_meta", id=session), codex_line("turn_context", model=MODEL)]
    total = 0
    for call in calls:
        total += call.input
        last = {"input_tokens": call.input, "cached_input_tokens": call.cached, "output_tokens": call.output}
        info = {"last_token_usage": last, "total_token_usage": {"input_tokens": total}, "model_context_window": 9000}
        tool = {"type": "function_call", "call_id": call.id, "name": "search", "arguments": json.dumps(call.arguments)}
        items = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": call.said}]}]
        output = codex_line("response_item", type="function_call_output", call_id=call.id, output=call.found)
        parts = {
            "items": [codex_line("response_item", call.iso, **item) for item in items + call.if_tool(tool)],
            "results": call.if_tool(output),
            "count": [codex_line("event_msg", call.iso, type="token_count", info=one) for one in (None, info, info)],
        }
        written += call.if_asked(
            codex_line("response_item", type="message", role="user", content=call.asked),
            codex_line("event_msg", type="user_message", message=call.asked),
        )
        written += [line for part in order.split() for line in parts[part]]
    return written


def pi_lines(calls, **header):
    messages = []
    for call in calls:
        tool = {"type": "toolCall", "id": call.id, "name": "search", "arguments": call.arguments}
        counts = {"input": call.fresh, "cacheRead": call.cached, "cacheWrite": 0, "output": call.output}
        content = [{"type": "text", "text": call.said}, *call.if_tool(tool)]
        messages += [
            *question(call),
            {"role": "assistant", "content": [], "usage": dict.fromkeys(counts, 0), "stopReason": "aborted"},
            {"role": "assistant", "content": content, "model": MODEL, "usage": counts, "timestamp": call.time * 1000},
            *call.if_tool({"role": "toolResult", "toolCallId": call.id, "content": call.found}),
        ]
    entries = [
        {"type": "message", "id": f"e{n}", "parentId": f"e{n - 1}", "message": one} for n, one in enumerate(messages)
    ]
    return [{"type": "session", "id": "s", "cwd": "/", "timestamp": calls[0].iso, **header}, *entries]


def opencode(calls):
    messages = []
    for call in calls:
        tokens = {"input": call.fresh, "output": call.output - 3, "reasoning": 3, "cache": {"read": call.cached}}
        state = {"status": "completed", "input": call.arguments, "output": call.found}
        tool = {"type": "tool", "tool": "search", "callID": call.id, "state": state}
        info = {"role": "assistant", "modelID": MODEL, "time": {"created": call.time * 1000}, "tokens": tokens}
        messages += call.if_asked({"info": {"role": "user"}, "parts": [{"type": "text", "text": call.asked}]})
        parts = [{"type": "step-start"}, {"type": "text", "text": call.said}, *call.if_tool(tool)]
        messages.append({"info": info | {"id": f"m{call.number}"}, "parts": parts})
    return {"info": {"id": "s"}, "messages": messages}


def gemini_messages(calls):
    messages = []
    for call in calls:
        answer = {"functionResponse": {"id": call.id, "response": {"output": call.found}}}
        tool = {"id": call.id, "name": "search", "args": call.arguments, "result": [answer]}
        tokens = {"input": call.input, "cached": call.cached, "output": call.output - 3, "thoughts": 3}
        messages += call.if_asked({"id": f"u{call.number}", "type": "user", "content": [{"text": call.asked}]})
        message = {"id": f"g{call.number}", "type": "gemini", "timestamp": call.iso, "content": call.said}
        messages.append(message | {"model": MODEL, "tokens": tokens, "toolCalls": call.if_tool(tool)})
    return messages


def gemini_lines(calls):
    """A reply is written when it starts, and again when it is whole."""
    written = [{"sessionId": "s", "projectHash": "p"}]
    for message in gemini_messages(calls):
        written += [message | {"tokens": None, "toolCalls": []}, message, {"$set": {"lastUpdated": "now"}}]
    return written


def deepseek_lines(calls):
    written = [{"type": "session", "id": "s"}]
    for call in calls:
        tool = {"type": "tool-call", "id": call.id, "name": "search", "arguments": json.dumps(call.arguments)}
        message = {"content": [{"type": "text", "text": call.said}, *call.if_tool(tool)], "source": {"model": MODEL}}
        counts = {"inputTokens": call.fresh, "cacheReadTokens": call.cached, "outputTokens": call.output}
        found = {"content": [{"type": "tool-result", "toolCallId": call.id, "content": call.found}]}
        written += [{"type": "user/message", "data": one} for one in question(call)]
        written.append({"type": "assistant/message", "time": call.time, "data": {"message": message, "usage": counts}})
        written += call.if_tool({"type": "tool/result", "data": {"message": found}})
    return written


def with_replies(calls, extra):
    return [one for call in calls for one in (*question(call), reply(call) | extra(call), *result(call))]


def tau2(calls):
    messages = with_replies(calls, lambda call: {"raw_data": response(call), "usage": {"prompt_tokens": call.input}})
    for message in messages:
        message |= {"id": message.pop("tool_call_id")} if message["role"] == "tool" else {}
        message |= {"usage": {"prompt_tokens": 7}} if message["role"] == "user" else {}
    return {"simulations": [{"id": "s", "task_id": "0", "termination_reason": "user_stop", "messages": messages}]}


def inspect(calls):
    events = [
        {"event": "model", "model": MODEL, "timestamp": call.iso, "output": {"usage": counts}}
        for call in calls
        for counts in [
            {"input_tokens": call.fresh, "input_tokens_cache_read": call.cached, "output_tokens": call.output}
            | {"total_tokens": call.input + call.output}
        ]
    ]
    return {"eval": {}, "samples": [{"messages": with_replies(calls, lambda call: {}), "events": events}]}


def atif(calls):
    steps = []
    for call in calls:
        tool = {"tool_call_id": call.id, "function_name": "search", "arguments": call.arguments}
        metrics = {"prompt_tokens": call.input, "cached_tokens": call.cached, "completion_tokens": call.output}
        results = call.if_tool({"source_call_id": call.id, "content": call.found})
        steps += call.if_asked({"source": "user", "message": call.asked})
        step = {"source": "agent", "message": call.said, "timestamp": call.iso, "metrics": metrics}
        steps.append(step | {"tool_calls": call.if_tool(tool), "observation": {"results": results}})
    return {"schema_version": "ATIF-v1.5", "agent": {"model_name": MODEL}, "steps": steps}


def openhands(calls):
    events = []
    for call in calls:
        metadata = {"tool_call_metadata": {"tool_call_id": call.id, "model_response": response(call)}}
        events += call.if_asked({"source": "user", "action": "message", "args": {"content": call.asked}})
        events.append({"source": "agent", "action": "run", **metadata})
        events += call.if_tool({"source": "agent", "observation": "run", "content": call.found, **metadata})
    return {"history": events}


def pydantic_ai(calls):
    messages = []
    for call in calls:
        tool = {"part_kind": "tool-call", "tool_name": "search", "args": call.arguments, "tool_call_id": call.id}
        counts = {"input_tokens": call.input, "cache_read_tokens": call.cached, "output_tokens": call.output}
        parts = [{"part_kind": "text", "content": call.said}, *call.if_tool(tool)]
        found = {"part_kind": "tool-return", "tool_call_id": call.id, "content": call.found}
        messages += call.if_asked({"kind": "request", "parts": [{"part_kind": "user-prompt", "content": call.asked}]})
        messages.append(
            {"kind": "response", "parts": parts, "usage": counts, "model_name": MODEL, "timestamp": call.iso}
        )
        messages += call.if_tool({"kind": "request", "parts": [found]})
    return messages


def langchain_messages(call, wrap):
    """Return the question, the reply and the result. The tool call is both a part and in `tool_calls`."""
    counts = {
        "input_tokens": call.input,
        "output_tokens": call.output,
        "input_token_details": {"cache_read": call.cached},
    }
    tool = {"id": call.id, "name": "search"}
    content = [{"type": "text", "text": call.said}, *call.if_tool(tool | {"type": "tool_use", "input": call.arguments})]
    answer = {"content": content, "tool_calls": call.if_tool(tool | {"args": call.arguments}), "usage_metadata": counts}
    return (
        call.if_asked(wrap("human", {"content": call.asked})),
        [wrap("ai", answer | {"response_metadata": {"model_name": MODEL, "created_at": call.iso}})],
        call.if_tool(wrap("tool", {"content": call.found, "tool_call_id": call.id})),
    )


def as_dict(kind, fields):
    return {"type": kind, "data": fields}


def serialised(kind, fields):
    name = {"human": "HumanMessage", "ai": "AIMessage", "tool": "ToolMessage"}[kind]
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", name], "kwargs": fields}


def langchain(calls, wrap):
    return [one for call in calls for some in langchain_messages(call, wrap) for one in some]


def langsmith(calls):
    runs, history = [], []
    for call in calls:
        asked, (answer,), found = langchain_messages(call, serialised)
        history += asked
        run = {"id": call.id, "run_type": "llm", "start_time": call.iso, "inputs": {"messages": [list(history)]}}
        run["extra"] = {"metadata": {"ls_model_name": MODEL}}
        runs.append(run | {"outputs": {"generations": [[{"message": answer}]]}})
        history += [answer, *found]
    return runs


def langfuse(calls):
    observations = [
        {"id": call.id, "traceId": "t", "type": "GENERATION", "startTime": call.iso, "model": MODEL}
        | {"input": json.dumps(sent), "output": reply(call)}
        | {"usageDetails": {"input": call.fresh, "input_cached_tokens": call.cached, "output": call.output}}
        for call, sent in prompts(calls)
    ]
    agent = {"id": "a", "traceId": "t", "type": "AGENT", "usageDetails": {"input": 10**6}}
    return {"id": "t", "observations": [*reversed(observations), agent]}


def genai_messages(messages):
    def parts(message):
        if message["role"] == "tool":
            return [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
        calls = [{"type": "tool_call", "id": one["id"], **one["function"]} for one in message.get("tool_calls", ())]
        return [{"type": "text", "content": message["content"]}, *calls]

    return json.dumps([{"role": message["role"], "parts": parts(message)} for message in messages])


def span(own, attributes, time=START, parent=None, trace="t"):
    context = {"trace_id": trace, "span_id": own}
    return {"context": context, "parent_id": parent, "start_time": time * 10**9, "attributes": attributes}


def genai_spans(calls):
    """Each call has a trace of its own, under an agent's span that repeats its usage."""
    spans = []
    for call, sent in prompts(calls):
        counts = {"input_tokens": call.input, "cache_read.input_tokens": call.cached, "output_tokens": call.output}
        shared = {f"gen_ai.usage.{name}": count for name, count in counts.items()} | {"gen_ai.request.model": MODEL}
        texts = {"gen_ai.input.messages": genai_messages(sent), "gen_ai.output.messages": genai_messages([reply(call)])}
        spans += [
            span("chat", shared | texts | {"gen_ai.operation.name": "chat"}, call.time, "agent", call.id),
            span("agent", shared | {"gen_ai.operation.name": "invoke_agent"}, call.time, None, call.id),
        ]
    return spans


def openinference_spans(calls):
    def flat(name, messages):
        for place, message in enumerate(messages):
            prefix = f"llm.{name}_messages.{place}.message"
            yield from ((f"{prefix}.{key}", value) for key, value in message.items() if key != "tool_calls")
            for tool in message.get("tool_calls", ()):
                yield f"{prefix}.tool_calls.0.tool_call.id", tool["id"]
                yield from ((f"{prefix}.tool_calls.0.tool_call.function.{k}", v) for k, v in tool["function"].items())

    spans = []
    for call, sent in prompts(calls):
        counts = {"prompt": call.input, "prompt_details.cache_read": call.cached, "completion": call.output}
        attributes = {f"llm.token_count.{name}": count for name, count in counts.items()}
        attributes |= {"openinference.span.kind": "LLM", "llm.model_name": MODEL}
        spans.append(
            span(call.id, attributes | dict([*flat("input", sent), *flat("output", [reply(call)])]), call.time)
        )
    return spans


def otlp(spans):
    def typed(key, value):
        return {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}

    converted = [
        {"traceId": one["context"]["trace_id"], "spanId": one["context"]["span_id"], "parentSpanId": one["parent_id"]}
        | {
            "startTimeUnixNano": str(one["start_time"]),
            "attributes": [typed(*pair) for pair in one["attributes"].items()],
        }
        for one in spans
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": converted}]}]}


def request_log(calls):
    return [{"request": {"messages": sent}, "response": response(call)} for call, sent in prompts(calls)]


def dotnet(calls):
    def message(role, time, *contents):
        return {"role": role, "createdAt": time, "contents": list(contents)}

    history = []
    for call in calls:
        tool = {"$type": "functionCall", "callId": call.id, "name": "search", "arguments": call.arguments}
        asked = message("user", call.iso, {"$type": "text", "text": call.asked})
        answer = message("assistant", call.iso, {"$type": "text", "text": call.said}, *call.if_tool(tool))
        found = message("tool", call.iso, {"$type": "functionResult", "callId": call.id, "result": call.found})
        counts = {"inputTokenCount": call.input, "cachedInputTokenCount": call.cached, "outputTokenCount": call.output}
        history += call.if_asked({"$type": "request", "messages": [asked]})
        history.append({"$type": "response", "usage": counts, "messages": [answer, *call.if_tool(found)]})
    return {"data": {"conversationHistory": history}}


def vercel(calls):
    messages = []
    for call in calls:
        messages += call.if_asked(
            {"role": "user", "parts": [{"type": "text", "text": call.asked}]}, {"role": "assistant", "parts": []}
        )
        tool = {"type": "tool-search", "toolCallId": call.id, "state": "output-available", "input": call.arguments}
        messages[-1]["parts"] += [{"type": "step-start"}, {"type": "text", "text": call.said}]
        messages[-1]["parts"] += call.if_tool(tool | {"output": call.found})
    return messages


def openai_agents(calls):
    """A run state holds one turn."""
    responses, items = [], []
    for call in calls:
        tool = {"type": "function_call", "call_id": call.id, "name": "search", "arguments": json.dumps(call.arguments)}
        counts = {"input_tokens": call.input, "output_tokens": call.output}
        counts["input_tokens_details"] = [{"cached_tokens": call.cached}]
        responses.append(
            {"usage": counts, "output": [{"role": "assistant", "content": call.said}, *call.if_tool(tool)]}
        )
        items += call.if_tool({"raw_item": {"type": "function_call_output", "call_id": call.id, "output": call.found}})
    return {"original_input": calls[0].asked, "model_responses": responses, "generated_items": items}


def indented(values):
    return "".join(json.dumps(value, indent=4) + "\n" for value in values)


def mini_swe_agent(calls):
    messages = with_replies(calls, lambda call: {"extra": {"response": response(call)}})
    return {"trajectory_format": "mini-swe-agent-1", "messages": [*messages, {"role": "exit", "content": "Done"}]}


# Each is the format's name, the records of a file, and how they are written.
LOGS = {
    "claude-code": ("claude-code", claude_lines, lines),
    "codex": ("codex", codex_lines, lines),
    "codex-count-before-results": ("codex", lambda calls: codex_lines(calls, order="items count results"), lines),
    "codex-count-first": ("codex", lambda calls: codex_lines(calls, order="count items results"), lines),
    "pi": ("pi", pi_lines, lines),
    "opencode": ("opencode", opencode, json.dumps),
    "gemini-cli": ("gemini-cli", lambda calls: {"sessionId": "s", "messages": gemini_messages(calls)}, json.dumps),
    "gemini-cli-lines": ("gemini-cli", gemini_lines, lines),
    "deepseek-harness": ("deepseek-harness", deepseek_lines, lines),
    "mini-swe-agent": ("mini-swe-agent", mini_swe_agent, json.dumps),
    "tau2": ("tau2", tau2, json.dumps),
    "inspect": ("inspect", inspect, json.dumps),
    "atif": ("atif", atif, json.dumps),
    "openhands": ("openhands", openhands, json.dumps),
    "pydantic-ai": ("pydantic-ai", pydantic_ai, json.dumps),
    "langchain": ("langchain", lambda calls: langchain(calls, as_dict), json.dumps),
    "langchain-serialised": (
        "langchain",
        lambda calls: {"values": {"messages": langchain(calls, serialised)}},
        json.dumps,
    ),
    "langsmith": ("langsmith", langsmith, lines),
    "langfuse": ("langfuse", langfuse, json.dumps),
    "console-spans": ("otel-genai", genai_spans, indented),
    "otlp": ("otel-genai", lambda calls: otlp(genai_spans(calls)), json.dumps),
    "openinference": ("openinference", openinference_spans, json.dumps),
    "requests": ("messages", request_log, lines),
    "agent-framework-dotnet": ("agent-framework-dotnet", dotnet, json.dumps),
    "vercel-ai": ("vercel-ai", vercel, json.dumps),
    "openai-agents": ("openai-agents", openai_agents, json.dumps),
}
