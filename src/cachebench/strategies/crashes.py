"""Tell an error that is the strategy's own result from one that is the provider's or the harness's fault."""

import traceback
from collections.abc import Awaitable, Callable

from agent_framework import FunctionInvocationContext, FunctionMiddleware, MiddlewareTermination, apply_compaction
from agent_framework.exceptions import ChatClientException

from cachebench.errors import CachebenchError, SeedFailed
from cachebench_agent.strategy import StrategyBundle

# What these raise is never the strategy's fault, although its middleware is further up the stack.
_HARNESS = ("cachebench.trial.", "cachebench.reference.", "cachebench.providers.", "cachebench.simulator.")


class StrategyCrashed(SeedFailed):
    """The strategy, or its builder, tools or middleware, raised an error."""


def raised_by(bundle: StrategyBundle, error: Exception) -> bool:
    """Whether the innermost code on the error's stack, libraries aside, belongs to `bundle`."""
    if isinstance(error, CachebenchError):
        return False
    # The meter raises this for a refused summary or record, with which a strategy must cope.
    if type(error) is ChatClientException:
        return True
    parts = [bundle.strategy, *bundle.middleware, *(getattr(tool, "func", tool) for tool in bundle.tools)]
    # The framework's compaction module calls the strategy, and fails on messages that it left broken.
    own = {apply_compaction.__module__, *(part.__module__ for part in parts if part is not None)}
    # A subclass's code is mostly its base's. The framework's base classes are on every call's stack, though.
    bases = {base.__module__ for part in parts for base in type(part).__mro__}
    own |= {module for module in bases if not module.startswith("agent_framework")}
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        module = frame.f_globals.get("__name__", "")
        if module in own or module.startswith(_HARNESS):
            return module in own
    return False


class ToolErrors(FunctionMiddleware):
    """Reports an error in one of the bundle's tools, which the framework would only show to the model."""

    def __init__(self, bundle: StrategyBundle, report: Callable[[Exception], object]) -> None:
        self._bundle = bundle
        self._report = report

    async def process(self, context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]) -> None:
        try:
            await call_next()
        except MiddlewareTermination:
            raise
        except Exception as error:
            if raised_by(self._bundle, error):
                self._report(error)
            raise
