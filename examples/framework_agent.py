"""An Agent Framework agent with a common mistake: the time is in its instructions. See docs/agent-framework.md."""

import argparse
import asyncio
from datetime import UTC, datetime

from agent_framework import Agent
from agent_framework.openai import OpenAIChatClient
from warehouse import CONVERSATIONS, INSTRUCTIONS, MODEL, inspect_crate, questions

from cachebench_agent import Digest, Recorder


async def main(log: str, fixed: bool, digest: int | None) -> None:
    agent = Agent(
        OpenAIChatClient(model=MODEL),
        INSTRUCTIONS,
        tools=[inspect_crate],
        middleware=[Recorder(log), Digest(digest)] if digest else [Recorder(log)],
        default_options={"store": False},
    )
    for shift in range(1, CONVERSATIONS + 1):
        session = agent.create_session()
        for question in questions(shift):
            now = f"The time is {datetime.now(UTC).isoformat()}."
            if fixed:
                reply = await agent.run(f"{question}\n{now}", session=session)
            else:
                reply = await agent.run(question, session=session, options={"instructions": now})
        print(f"Shift {shift}: the last answer lists {reply.text.count('TL-')} seals.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", help="the file to record the calls in")
    parser.add_argument("--fixed", action="store_true", help="put the time into each question instead")
    parser.add_argument("--digest", type=int, metavar="TOKENS", help="keep each prompt within this size")
    asyncio.run(main(**vars(parser.parse_args())))
