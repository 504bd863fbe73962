"""A bare SDK loop for each API, and the proxy as a user starts it."""

import json
import re
import signal
from contextlib import contextmanager
from dataclasses import dataclass
from subprocess import Popen

import anthropic
import openai

from tests.agent.scripted import prose
from tests.support import KEY, finish, spawn

INSTRUCTIONS = "You inspect crates for a shipping firm. " + prose(6_000, 99)
FIRST_SEAL = "TL-4F9A21"
QUESTION = "Which seal did inspect_crate report for the first crate?"
NO_ARGUMENTS = {"type": "object", "properties": {}}
MODELS = {"chat": "gpt-5.4-mini", "responses": "gpt-5.6-luna", "messages": "claude-sonnet-5-5"}


def order(number):
    return f"Crate {number} has arrived. Call inspect_crate."


def report(number, characters=4_000):
    seal = FIRST_SEAL if number == 0 else f"TL-{number}B07C4"
    return f"Crate {number}, seal: {seal}\n{prose(characters, number)}"


class Loop:
    """An agent that keeps its own history. A subclass's `call` returns the reply's text and its calls' ids."""

    def __init__(self, url, *, transport=None, model=None, stream=False, **options):
        sdk, make, path = (anthropic, "Anthropic", "") if self.api == "messages" else (openai, "OpenAI", "/v1")
        http = sdk.DefaultHttpxClient(transport=transport) if transport else None
        self.client = getattr(sdk, make)(base_url=url + path, api_key=KEY, max_retries=0, http_client=http)
        self.options = {"model": model or MODELS[self.api], **options}
        self.stream, self.history, self.inspected = stream, [], 0

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        text, calls = self.call()
        while calls:
            self.history += [self.result(call, report(self.inspected)) for call in calls]
            self.inspected += 1
            text, calls = self.call()
        return text

    def inspect(self, crates):
        for _ in range(crates):
            self.say(order(self.inspected))
        return self


class ChatLoop(Loop):
    api = "chat"

    def call(self):
        tools = [{"type": "function", "function": {"name": "inspect_crate", "parameters": NO_ARGUMENTS}}]
        asked = {"messages": [{"role": "system", "content": INSTRUCTIONS}, *self.history], "tools": tools}
        if self.stream:
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            usage = {"stream_options": {"include_usage": True}}
            for chunk in self.client.chat.completions.create(**asked, **self.options, **usage, stream=True):
                state.handle_chunk(chunk)
            reply = state.current_completion_snapshot.choices[0].message
        else:
            reply = self.client.chat.completions.create(**asked, **self.options).choices[0].message
        self.history.append(reply.model_dump(exclude_none=True))
        return reply.content, [call.id for call in reply.tool_calls or ()]

    def result(self, call, text):
        return {"role": "tool", "tool_call_id": call, "content": text}


class ResponsesLoop(Loop):
    api = "responses"

    def call(self):
        reply = self.client.responses.create(
            instructions=INSTRUCTIONS,
            input=self.history,
            tools=[{"type": "function", "name": "inspect_crate", "parameters": NO_ARGUMENTS}],
            store=False,
            include=["reasoning.encrypted_content"],
            stream=self.stream,
            **self.options,
        )
        reply = list(reply)[-1].response if self.stream else reply
        self.history += [item.model_dump(exclude_none=True) for item in reply.output]
        return reply.output_text, [item.call_id for item in reply.output if item.type == "function_call"]

    def result(self, call, text):
        return {"type": "function_call_output", "call_id": call, "output": text}


class MessagesLoop(Loop):
    api = "messages"

    def call(self):
        asked = {
            "system": INSTRUCTIONS,
            "messages": self.history,
            "tools": [{"name": "inspect_crate", "input_schema": NO_ARGUMENTS}],
            "max_tokens": 2_000,
            "cache_control": {"type": "ephemeral"},
        } | self.options
        if self.stream:
            with self.client.messages.stream(**asked) as stream:
                reply = stream.get_final_message()
        else:
            reply = self.client.messages.create(**asked)
        blocks = [block.model_dump(exclude_none=True) for block in reply.content]
        self.history.append({"role": "assistant", "content": blocks})
        text = "".join(block.get("text", "") for block in blocks)
        return text, [block["id"] for block in blocks if block["type"] == "tool_use"]

    def result(self, call, text):
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": text}]}


LOOPS = {loop.api: loop for loop in (ChatLoop, ResponsesLoop, MessagesLoop)}


def lines_of(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


@dataclass
class RunningProxy:
    process: Popen
    first_line: str

    @property
    def url(self):
        return re.search(r"http://[\d.]+:\d+", self.first_line)[0]

    @property
    def port(self):
        return int(self.url.rpartition(":")[2])

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return finish(self.process)


@contextmanager
def proxy_command(upstream, *flags, port=0, **options):
    process = spawn("proxy", "--upstream", upstream, "--port", port, *flags, **options)
    try:
        line = process.stdout.readline()
        assert line, finish(process)
        yield RunningProxy(process, line)
    finally:
        process.kill()
        process.wait()
