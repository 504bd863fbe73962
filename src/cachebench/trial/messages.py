"""Turn a workload's turns into the framework's messages."""

from dataclasses import asdict

from agent_framework import Content
from agent_framework import Message as FrameworkMessage

from cachebench.strategies.baselines import LABELS_KEY
from cachebench.workloads.model import Turn
from cachebench_agent.conversation import Message


def messages_of(turn: Turn) -> list[FrameworkMessage]:
    labels = {LABELS_KEY: [asdict(label) for label in turn.labels]} if turn.labels else None
    said = FrameworkMessage("user", [turn.text], additional_properties=labels)
    return [*map(as_message, turn.before), said, *map(as_message, turn.after)]


def as_message(message: Message) -> FrameworkMessage:
    if message.role == "tool":
        return FrameworkMessage("tool", [Content.from_function_result(message.answers_call, result=message.text)])
    contents = [Content.from_text(message.text)] if message.text else []
    contents += [Content.from_function_call(call.id, call.name, arguments=call.arguments) for call in message.calls]
    return FrameworkMessage(message.role, contents)
