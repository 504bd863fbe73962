"""Write the Python that builds the agent which a trial measured, for a user to ship.

The strategy's builder and the agent factory are run once more, on a context that notes each call they make.
"""

import json
import pkgutil
import textwrap
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from agent_framework import CharacterEstimatorTokenizer

from cachebench.providers.options import as_adjusted, client_differences, request_options
from cachebench.providers.routes import SIM, Target
from cachebench.settings.strategies import StrategySpec
from cachebench.strategies.catalog import build_bundle
from cachebench.strategies.context import BuildContext, StrategyContext
from cachebench.strategies.plugins import Plugin
from cachebench.strategies.requirements import FRAMEWORK
from cachebench.strategies.source import Code, SourceWriter, indented
from cachebench.trial import agent_parts
from cachebench.trial.agent import build_agent, build_context, largest_request_tokens
from cachebench.trial.setup import Setup

# The simulator stands for no one route, so its code has the options for each of these clients.
_ROUTE_OF_CLIENT = {
    "OpenAIChatClient": "openai-responses",
    "OpenAIChatCompletionClient": "openai",
    "FoundryChatClient": "foundry",
    "AnthropicClient": "anthropic",
    "MistralChatClient": "mistral",
}
_ALLOWANCE = "    Its budget allows {:,} tokens for instructions and tool schemas. Lower it if yours take more.\n"
_MODULE = '''{preamble}


{differences}def build_agent(client, instructions, tools=(), *, {summary_client}cache_key=None):
    """{description}

{allowance}    Build one agent for each session, and keep its `cache_key` if you build it again.
    """
    cache_key = cache_key or uuid.uuid4().hex
{body}


for package, measured in {versions}.items():
    if version(package) != measured:
        warnings.warn(f"This agent was measured on {{package}} {{measured}}, not {{version(package)}}.")
'''


@dataclass(frozen=True, kw_only=True)
class _NotingContext(BuildContext):
    """Notes each call. Unless it `builds`, a call is only noted, and gives a stand-in for its result."""

    writer: SourceWriter
    builds: bool = True

    def make(self, kind: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        return self.writer.note(kind(*arguments, **keywords) if self.builds else object(), kind, *arguments, **keywords)


def agent_code(setup: Setup, spec: StrategySpec, *, dropped: Collection[str] = ()) -> str:
    """Return a module that has `build_agent(client, instructions, tools)`, without the options that were `dropped`."""
    setup = setup.for_seed(None)
    # Replaying history is the host's doing, so the agent needs no archive of its own.
    setup = replace(setup, settings=setup.settings.model_copy(update={"history_mode": "incremental"}))
    writer = SourceWriter(copied=[agent_parts.__name__])
    for module, name in (("uuid", None), ("warnings", None), ("importlib.metadata", "version")):
        writer.add_import(module, name)
    client: Any = Code("client")
    plugin = spec.build if isinstance(spec.build, Plugin) else None
    second_model = setup.summarizer != setup.agent and (spec.summarizer or plugin is not None)
    context = _noting_context(setup, writer, Code("summary_client") if second_model else client, dropped)
    bundle = build_bundle(replace(spec, build=partial(_call_plugin, plugin)) if plugin else spec, context)
    writer.name(bundle.strategy, "strategy")
    context = replace(context, builds=False)
    options = _options(context, setup, setup.agent, client, setup.settings.max_output_tokens, dropped)
    agent = build_agent(
        client,
        bundle,
        context,
        instructions=Code("instructions"),
        tools=[Code("*tools")],
        options=options,
        innermost=[agent_parts.cache_instructions] if setup.agent.provider in (SIM, "anthropic") else [],
    )
    body = [*(_import_plugin(plugin, writer) if plugin else ()), *writer.statements(agent)]
    packages = [FRAMEWORK, *filter(None, [spec.requires])]
    return _MODULE.format(
        preamble=writer.preamble(),
        differences="".join(map(_comment, client_differences(setup.agent, dropped))),
        summary_client="summary_client, " if second_model else "",
        description=_description(setup, spec),
        allowance=_ALLOWANCE.format(setup.prefix_tokens) if setup.prefix_tokens and bundle.strategy else "",
        body=indented("\n".join(body)),
        versions=json.dumps({name: setup.cell.versions.get(name) or version(name) for name in packages}),
    )


def _noting_context(
    setup: Setup, writer: SourceWriter, summary_client: Code, dropped: Collection[str]
) -> _NotingContext:
    plain = build_context(setup)
    context = _NotingContext(**{field.name: getattr(plain, field.name) for field in fields(plain)}, writer=writer)
    exact = setup.settings.tokenizer == "tiktoken"
    tokenizer = context.make(agent_parts.O200kTokenizer if exact else CharacterEstimatorTokenizer)
    if setup.token_scale != 1:
        tokenizer = context.make(agent_parts.ScaledTokenizer, tokenizer, setup.token_scale)
    limit = setup.settings.summary_max_tokens
    options = _options(replace(context, builds=False), setup, setup.summarizer, summary_client, limit, dropped)
    summarizer = writer.note(plain.summarizer, agent_parts.Summarizer, summary_client, options)
    context = replace(context, tokenizer=tokenizer, summarizer=summarizer).counting_media()
    writer.name(context.tokenizer, "tokenizer")
    writer.name(summarizer, "summarizer")
    return context


def _options(
    context: _NotingContext, setup: Setup, target: Target, client: Code, max_tokens: int, dropped: Collection[str]
) -> Any:
    """Return what the meter and the conversation add to each request of a trial."""
    settings, key = setup.settings, Code("cache_key")
    if target.provider == SIM:
        # No temperature: the simulator ignores it, and many models refuse one.
        by_class = {
            name: request_options(Target(route, target.model), settings, key)
            for name, route in _ROUTE_OF_CLIENT.items()
        }
        route_options = context.writer.shared(agent_parts.options_for, client, **by_class)
        context.writer.name(route_options, "options")
        return context.make(dict, route_options, max_tokens=max_tokens)
    options = request_options(target, settings, key)
    options |= {"num_ctx": largest_request_tokens(setup)} if target.provider == "ollama" else {}
    options |= {"max_tokens": max_tokens, "temperature": setup.temperature}
    options |= {"store": True} if setup.uses_server_history else {}
    return as_adjusted(target, options, dropped)


def _import_plugin(plugin: Plugin, writer: SourceWriter) -> list[str]:
    """Return the lines that bind the plug-in's builder to `build`."""
    if plugin.package:
        writer.add_import(plugin.module)
        return [f"build = {plugin.module}.{plugin.attribute}"]
    writer.add_import("runpy")
    folder, lines = str(Path(plugin.path).parent), []
    if any(plugin.imports(module.name) for module in pkgutil.iter_modules([folder])):
        writer.add_import("sys")
        lines.append(f"sys.path.append({folder!r})")
    return [*lines, f"build = runpy.run_path({plugin.path!r})[{plugin.attribute!r}]"]


def _call_plugin(plugin: Plugin, context: _NotingContext) -> Any:
    public = context.make(
        SimpleNamespace, **{field.name: getattr(context, field.name) for field in fields(StrategyContext)}
    )
    return context.writer.note(plugin(context), Code("build"), public)


def _description(setup: Setup, spec: StrategySpec) -> str:
    model = f"a simulated {setup.agent.model}" if setup.agent.simulator else setup.agent.name
    text = f"{spec.name}, as measured on {model} with a window of {setup.cell.context_window:,} tokens."
    # A plug-in's path or a model's name may hold a backslash or a quote.
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _comment(sentence: str) -> str:
    return textwrap.fill(sentence, 100, initial_indent="# ", subsequent_indent="# ") + "\n"
