"""Build histories and the prompts that stand for them, in the shared message types."""

import json
from itertools import count

from cachebench_agent.conversation import Message, ToolCall

_IDS = count()


def user(text):
    return [Message("user", text)]


def did(tool, result, *, failed=False, **arguments):
    call = ToolCall(f"id{next(_IDS)}", tool, json.dumps(arguments, ensure_ascii=False))
    return [Message("assistant", "", (call,)), Message("tool", result, answers_call=call.id, failed=failed)]


def summary(text):
    return [Message("assistant", text)]


def masked(step):
    return [step[0], step[1]._replace(text="[omitted]")]
