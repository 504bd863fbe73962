"""Write one conversation in each layout that can be read. A conversation is a list of steps."""

import csv
import io
import json
from typing import NamedTuple

from agent_framework import AgentSession, Content, Message
from pydantic.alias_generators import to_camel


class Said(NamedTuple):
    role: str
    text: str


class Used(NamedTuple):
    tool: str
    argument: str
    result: str


def each(steps, said, used):
    return [item for step in steps for item in (said(*step) if isinstance(step, Said) else used(*step))]


def plain(role, text):
    return [{"role": role, "content": text}]


def chat(steps):
    """Every call has the same id, as in some published trajectories."""

    def used(tool, argument, result):
        call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": json.dumps({"key": argument})}}
        return [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": result},
        ]

    return each(steps, plain, used)


def responses(steps):
    def used(tool, argument, result):
        call = {"type": "function_call", "call_id": "1", "name": tool, "arguments": json.dumps({"key": argument})}
        return [
            {"type": "reasoning", "summary": []},
            call,
            {"type": "function_call_output", "call_id": "1", "output": result},
        ]

    return each(
        steps,
        lambda role, text: [{"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}],
        used,
    )


def anthropic(steps):
    def used(tool, argument, result):
        return [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "1", "name": tool, "input": {"key": argument}}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": result}]}],
            },
        ]

    return {"system": steps[0].text, "messages": each(steps[1:], plain, used)}


def gemini(steps, spell=str):
    def used(tool, argument, result):
        call, response = {"name": tool, "args": {"key": argument}}, {"name": tool, "response": result}
        return [
            {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {spell("function_call"): call}]},
            {"role": "user", "parts": [{"text": None, spell("function_response"): response}]},
        ]

    contents = each(steps[1:], lambda role, text: [{"role": role, "parts": [{"text": text}]}], used)
    return {spell("system_instruction"): {"parts": [{"text": steps[0].text}]}, "contents": contents}


def bedrock(steps):
    def used(tool, argument, result):
        return [
            {
                "role": "assistant",
                "content": [{"toolUse": {"toolUseId": "1", "name": tool, "input": {"key": argument}}}],
            },
            {"role": "user", "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": result}]}}]},
        ]

    messages = each(steps[1:], lambda role, text: [{"role": role, "content": [{"text": text}]}], used)
    return {"system": [{"text": steps[0].text}], "messages": messages}


def share_gpt(steps):
    def used(tool, argument, result):
        call = json.dumps({"name": tool, "arguments": {"key": argument}})
        return [{"from": "function_call", "value": call}, {"from": "observation", "value": result}]

    return [{"conversations": each(steps, lambda role, text: [{"from": role, "value": text}], used)}]


def requests(steps):
    """A line for each call, with the whole conversation so far."""
    messages = chat(steps)
    return [
        {"request": {"messages": messages[:position]}, "response": {"choices": [{"message": reply}]}}
        for position, reply in enumerate(messages)
        if reply["role"] == "assistant"
    ]


def swe_agent(steps):
    history = chat(steps)
    for message in history:
        if message["role"] == "tool":
            message.update(
                tool_call_ids=[message.pop("tool_call_id")], content=[{"type": "text", "text": message["content"]}]
            )
    return {"environment": "repo", "history": history, "trajectory": [{"action": "ls", "observation": "."}]}


def inspect(steps):
    messages = chat(steps)
    for call in (call for message in messages for call in message.get("tool_calls", ())):
        call.update(function=call["function"]["name"], arguments=json.loads(call["function"]["arguments"]))
    return {
        "version": 2,
        "plan": {"steps": [{"params": {"messages": plain("user", "no")}}]},
        "samples": [{"id": 1, "input": "x", "messages": messages}],
    }


def session(steps):
    def used(tool, argument, result):
        call = Content.from_function_call("1", tool, arguments={"key": argument})
        return [Message("assistant", [call]), Message("tool", [Content.from_function_result("1", result=result)])]

    saved = AgentSession()
    saved.state["in_memory"] = {"messages": each(steps, lambda role, text: [Message(role, [text])], used)}
    return saved.to_dict()


def table(steps, separator=",", title=""):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator)
    writer.writerows([[], ["Role ", "CONTENT", "Tool Calls"], ["", "", ""]])
    writer.writerows(
        [one["role"], one["content"], json.dumps(one["tool_calls"]) if "tool_calls" in one else ""]
        for one in chat(steps)
    )
    return title + text.getvalue()


def lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


LAYOUTS = {
    "bare.json": lambda steps: json.dumps(chat(steps)),
    "keyed.json": lambda steps: json.dumps({"traj": chat(steps)}, indent=2),
    "results.json": lambda steps: json.dumps({"results": [{"reward": 1, "traj": chat(steps)}]}),
    "conversations.jsonl": lambda steps: lines([{"messages": chat(steps)}]),
    "messages.jsonl": lambda steps: lines({"type": one["role"], "message": one} for one in chat(steps)),
    "responses.json": lambda steps: json.dumps({"input": responses(steps)}),
    "anthropic.json": lambda steps: json.dumps(anthropic(steps)),
    "gemini.json": lambda steps: json.dumps(gemini(steps, to_camel)),
    "gemini-sdk.json": lambda steps: json.dumps(gemini(steps)),
    "bedrock.json": lambda steps: json.dumps(bedrock(steps)),
    "sharegpt.json": lambda steps: json.dumps(share_gpt(steps)),
    "requests.jsonl": lambda steps: lines(requests(steps)),
    "agent.traj": lambda steps: json.dumps(swe_agent(steps)),
    "inspect.json": lambda steps: json.dumps(inspect(steps)),
    "session.json": lambda steps: json.dumps(session(steps)),
    "commas.csv": table,
    "semicolons.csv": lambda steps: table(steps, ";", title="Exported chats\r\n"),
    "tabs.tsv": lambda steps: table(steps, "\t"),
}
