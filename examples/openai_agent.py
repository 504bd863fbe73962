"""A tool loop on the openai SDK with a common mistake: its tools come in any order. See docs/any-agent.md."""

import argparse
import random
from typing import Any

import openai
from warehouse import CONVERSATIONS, INSTRUCTIONS, MODEL, inspect_crate, list_docks, questions

from cachebench_agent import Transport

TOOLS = {tool.__name__: tool for tool in (inspect_crate, list_docks)}


def answer(client: openai.OpenAI, messages: list[Any], names: list[str]) -> str:
    tools: list[Any] = [
        {"type": "function", "function": {"name": name, "description": TOOLS[name].__doc__}} for name in names
    ]
    while True:
        reply = client.chat.completions.create(model=MODEL, messages=messages, tools=tools).choices[0].message
        messages.append(reply.to_dict())
        if not reply.tool_calls:
            return reply.content or ""
        for call in messages[-1]["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": TOOLS[call["function"]["name"]]()})


def main(record: str | None, fixed: bool, digest: int | None) -> None:
    if record or digest:
        transport = Transport(record=record, digest=digest)
        client = openai.OpenAI(http_client=openai.DefaultHttpxClient(transport=transport))
    else:
        client = openai.OpenAI()
    # Stands for tools gathered on each turn from several servers, which answer in any order.
    arrival = random.Random(0)
    with client:
        for shift in range(1, CONVERSATIONS + 1):
            messages = [{"role": "system", "content": INSTRUCTIONS}]
            for question in questions(shift):
                names = arrival.sample(list(TOOLS), len(TOOLS))
                messages.append({"role": "user", "content": question})
                text = answer(client, messages, sorted(names) if fixed else names)
            print(f"Shift {shift}: the last answer lists {text.count('TL-')} seals.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", metavar="FILE", help="record the calls in this file")
    parser.add_argument("--fixed", action="store_true", help="sort the tools by name")
    parser.add_argument("--digest", type=int, metavar="TOKENS", help="keep each prompt within this size")
    main(**vars(parser.parse_args()))
