"""A real framework agent on a client that plays a script. It needs only the framework, whatever its version."""

import asyncio
import json
import random
from dataclasses import dataclass, field

from agent_framework import (
    Agent,
    AgentSession,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    FunctionTool,
    Message,
    ResponseStream,
    create_harness_agent,
)

INSTRUCTIONS = "You look after a warehouse."
WORDS = ["the", "shelf", "holds", "boxes", "until", "a", "lorry", "comes", "and", "staff", "load", "them", "by", "hand"]


def prose(characters, seed=0):
    chance = random.Random(seed)
    sentences = (" ".join(chance.choices(WORDS, k=12)).capitalize() + "." for _ in range(characters // 50 + 1))
    return "\n".join(sentences)[:characters].strip()


@dataclass
class Step:
    """One reply that calls tools. Each of `results` is the answer to one parallel call."""

    results: list
    arguments: dict = field(default_factory=dict)
    tool: str = "look"
    pause: float = 0
    also: list = field(default_factory=list)
    """Calls of real tools, each a name and its arguments."""


@dataclass
class Turn:
    request: str
    steps: list = field(default_factory=list)
    reply: str = "Done."
    pause: float = 0


def on_the_wire(messages):
    """Each message as the text that a provider would be sent."""
    return [
        json.dumps([m.role, [(c.type, c.call_id, c.text, c.arguments, c.result) for c in m.contents]]) for m in messages
    ]


def text_of(messages, *roles):
    parts = (content for message in messages if message.role in (roles or message.role) for content in message.contents)
    return "\n".join(str(part.text or part.result or part.arguments or "") for part in parts)


class ScriptedClient(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    """Counts four characters as a token and digits as more, multiplies by `scale`, and adds `hidden` tokens."""

    def __init__(self, *, scale=1.0, hidden=0, thinks=False, usage=None, model="scripted", ids_repeat=False):
        super().__init__(function_invocation_configuration={"max_iterations": 1000})
        self.prompts, self.bills, self.replies, self.results = [], [], [], []
        self.now, self.model, self._ids_repeat = 0.0, model, ids_repeat
        self._scale, self._hidden, self._thinks, self._usage = scale, hidden, thinks, usage or {}

    def _answer(self, messages, options):
        self.prompts.append(list(messages))
        text = str(options.get("instructions", "")) + text_of(messages)
        tokens = len(text) / 4 + sum(map(text.count, "0123456789")) / 2 + 3 * len(messages)
        self.bills.append(self._hidden + round(self._scale * tokens))
        reply, number = self.replies.pop(0), len(self.prompts)
        contents = [Content.from_text_reasoning(text="Hm.", protected_data=f"signed{number}")] if self._thinks else []
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, str):
            contents.append(Content.from_text(reply))
        else:
            self.now += reply.pause
            self.results += reply.results
            for index, (name, arguments) in enumerate(
                [(reply.tool, reply.arguments)] * len(reply.results) + reply.also
            ):
                id = name if self._ids_repeat else f"call{number}x{index}"
                contents.append(Content.from_function_call(id, name, arguments=json.dumps(arguments)))
        return contents, {"input_token_count": self.bills[-1], "output_token_count": 7} | self._usage

    def _inner_get_response(self, *, messages, stream, options, **_):
        async def whole():
            contents, usage = self._answer(messages, options)
            return ChatResponse(messages=[Message("assistant", contents)], usage_details=usage)

        async def updates():
            contents, usage = self._answer(messages, options)
            yield ChatResponseUpdate(role="assistant", contents=contents)
            yield ChatResponseUpdate(role="assistant", contents=[Content.from_usage(usage)])

        return ResponseStream(updates(), finalizer=ChatResponse.from_updates) if stream else whole()

    def tools(self):
        async def play(**_):
            return self.results.pop(0)

        return [FunctionTool(name=name, func=play, input_model={"type": "object"}) for name in ("look", "edit")]


def agent_of(client, kind="plain", tools=(), **options):
    tools = [*client.tools(), *tools]
    if kind == "harness":
        off = dict.fromkeys(("disable_todo", "disable_mode", "disable_file_memory", "disable_web_search"), True)
        if "compaction_strategy" in options:
            options["before_compaction_strategy"] = options.pop("compaction_strategy")
        return create_harness_agent(client, harness_instructions=INSTRUCTIONS, tools=tools, **off, **options)
    return Agent(client, INSTRUCTIONS, tools=tools, **options)


def converse(client, build_agent, turns, *, stream=False, restarts=False, session=None):
    """Play `turns` and return the session. With `restarts`, only the session's JSON survives a turn."""

    async def run(agent, session):
        for turn in turns:
            if restarts:
                agent, session = build_agent(), AgentSession.from_dict(json.loads(json.dumps(session.to_dict())))
            client.now += turn.pause
            client.replies += [*turn.steps, turn.reply]
            pending = agent.run(turn.request, session=session, stream=stream)
            await (pending.get_final_response() if stream else pending)
        return session

    return asyncio.run(run(build_agent(), session or AgentSession()))
