"""Gemini CLI's chats: one JSON object, or JSON Lines in which a message is written again whenever it changes."""

from collections.abc import Iterator

from cachebench.traces.builder import TraceBuilder
from cachebench.traces.fields import Json, as_list, first, label, object_at, objects, time_of, token_count
from cachebench.traces.formats import Format, Found
from cachebench.traces.logs import Log
from cachebench.traces.model import TraceCall
from cachebench_agent.conversation import Usage


def _recognises(record: Json) -> bool:
    if "sessionId" in record and "projectHash" in record:
        return True
    listed = record["messages"] if isinstance(record.get("messages"), list) else [record]
    return any(object_at(message).get("type") == "gemini" for message in listed)


def _read(log: Log) -> Iterator[Found]:
    chats: dict[str | None, _Chat] = {}
    session = None
    for record in log.records():
        session = label(record.get("sessionId")) or session
        if session not in chats:
            chats[session] = _Chat(log.builder(session, subagent=record.get("kind") == "subagent"))
        chats[session].add(record)
    for chat in chats.values():
        chat.play()
        yield chat.builder.trace


class _Chat:
    def __init__(self, builder: TraceBuilder) -> None:
        self.builder = builder
        self._messages: dict[object, Json] = {}
        self._abandoned: set[object] = set()

    def add(self, record: Json) -> None:
        if (target := label(record.get("$rewindTo"))) in self._messages:
            order = list(self._messages)
            self._abandoned.update(order[order.index(target) :])
        for message in [record] if "type" in record else objects((object_at(record, "$set") or record).get("messages")):
            key = label(message.get("id")) or len(self._messages)
            self._messages[key] = self._messages.get(key, {}) | message

    def play(self) -> None:
        builder, answered = self.builder, set()
        for key, message in self._messages.items():
            if message.get("type") == "gemini" and key in self._abandoned:
                builder.bill(self._call(message))
                builder.abandoned()
            elif message.get("type") == "gemini":
                tools = objects(message.get("toolCalls"))
                reply = {"role": "assistant", "content": message.get("content"), "tool_calls": tools}
                builder.add(reply, self._call(message))
                for tool in (tool for tool in tools if tool.get("result") is not None):
                    answered.add(label(tool.get("id")))
                    builder.result(tool.get("id"), list(map(_output, as_list(tool["result"]))))
            elif message.get("type") == "user" and key not in self._abandoned:
                parts = as_list(message.get("content"))
                # Newer versions log a tool's result again, as the user message that carries it.
                new = [part for part in parts if _answers(part) is None or _answers(part) not in answered]
                if new:
                    builder.add({"role": "user", "content": new})

    def _call(self, message: Json) -> TraceCall:
        tokens = {name: token_count(count) or 0 for name, count in object_at(message, "tokens").items()}
        call = TraceCall(time_of(message, self.builder.remarks), label(message.get("model")))
        if tokens.get("input"):
            output = tokens.get("output", 0) + tokens.get("thoughts", 0)
            call.usage = Usage(tokens["input"] + tokens.get("tool", 0), tokens.get("cached"), output=output)
            call.key = hash((label(message.get("id")), call.time, call.input))
        return call


def _answers(part: object) -> str | None:
    return label(object_at(part, "functionResponse").get("id"))


def _output(part: object) -> object:
    response = object_at(part, "functionResponse", "response")
    return (first(response, "output", "error") or response) if response else part


FORMAT = Format("gemini-cli", _recognises, _read)
