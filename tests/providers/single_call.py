"""One request through a provider's real client, for tests of how a single answer is read."""

import asyncio
from contextlib import AsyncExitStack

from agent_framework import Message

from cachebench.providers.clients import ClientConfig
from cachebench.providers.connection import Connection
from cachebench.providers.routes import parse_target
from cachebench.settings.experiment import CellSettings

OUR_COUNT = 777


def ask(provider, messages=None, settings=None, *, stream=False, **options):
    """The server must be disguised, since nothing here asks it whether it is the simulator."""
    messages, settings = messages or [Message("user", ["Hello."])], settings or CellSettings()

    async def send():
        async with AsyncExitStack() as closing:
            config = ClientConfig(parse_target(provider), "key", 30, 8000, lambda: 0.0, closing, settings)
            return await Connection(config).send(messages, options, stream=stream, keep=(), tokens=OUR_COUNT)

    return asyncio.run(send())
