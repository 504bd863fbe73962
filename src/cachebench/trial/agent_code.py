"""Write the Python that adds a measured strategy to a user's own agent.

The strategy's builder is run once more, on a context that notes each call it makes. All else that the code needs
is in cachebench_agent, which trials use too.
"""

import json
import pkgutil
import runpy
import textwrap
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from agent_framework import CharacterEstimatorTokenizer

from cachebench.providers.options import as_adjusted, client_differences, request_options
from cachebench.providers.routes import SIM, Target
from cachebench.settings.strategies import StrategySpec
from cachebench.settings.workload import SizeSettings
from cachebench.strategies.catalog import build_bundle
from cachebench.strategies.context import counting_media
from cachebench.strategies.plugins import Plugin
from cachebench.strategies.requirements import FRAMEWORK
from cachebench.strategies.source import SourceWriter, Verbatim, indented
from cachebench.trial.agent import build_context, largest_request_tokens, new_agent
from cachebench.trial.setup import Setup
from cachebench_agent.agent_framework import parts
from cachebench_agent.agent_framework.wiring import add_compaction
from cachebench_agent.strategy import StrategyBundle, StrategyContext

# The simulator stands for no one route, so its code works with each of these clients.
_ROUTE_OF_CLIENT = {
    "OpenAIChatClient": "openai-responses",
    "OpenAIChatCompletionClient": "openai",
    "FoundryChatClient": "foundry",
    "AnthropicClient": "anthropic",
    "MistralChatClient": "mistral",
}
_CLIENT, _CACHE_KEY = Verbatim("agent.client"), Verbatim("cache_key")
_FUNCTIONS = '''def with_compaction(agent, *, {summary_client}cache_key=None):
    """Add {name} to your own agent, and return it.

{advice}
    """
{body}


def build_agent(client, instructions, tools=(), *, {summary_client}cache_key=None, **others):
    """{name}, as measured on {measured}."""
{construct}
    return with_compaction(agent, {pass_summary_client}cache_key=cache_key)
'''


@dataclass(frozen=True, kw_only=True)
class _NotingContext(StrategyContext):
    writer: SourceWriter

    def make(self, kind: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        return self.writer.note(kind(*arguments, **keywords), kind, *arguments, **keywords)


def agent_code(setup: Setup, spec: StrategySpec, *, dropped: Collection[str] = (), local_imports: bool = False) -> str:
    """Return a module with `with_compaction(agent)` and `build_agent(client, instructions, tools)`.

    It leaves out the options that the provider rejected, which are `dropped`. With `local_imports`, the module
    can be imported where the framework is not installed.
    """
    setup, writer = setup.for_seed(None), SourceWriter()
    second_model = setup.summarizer != setup.agent and (spec.summarizer or isinstance(spec.build, Plugin))
    context = _noting_context(setup, writer, Verbatim("summary_client") if second_model else _CLIENT, dropped)
    if isinstance(spec.build, Plugin):
        spec = replace(spec, build=partial(_call_plugin, spec.build))
    bundle = build_bundle(spec, context)
    packages = [FRAMEWORK, *filter(None, [spec.requires])]
    options = _options(writer, setup, setup.agent, _CLIENT, _reply_cap(setup), dropped)
    writer.name(options, "options")
    wiring = writer.call(
        add_compaction,
        Verbatim("agent"),
        _as_argument(bundle, writer),
        tokenizer=None if bundle.strategy is None else context.tokenizer,
        options=options,
        measured_on={name: setup.cell.versions.get(name) or version(name) for name in packages},
    )
    body = [*writer.statements, f"return {wiring}"]
    if setup.agent.provider != SIM:
        body.insert(0, f"cache_key = cache_key or {writer.call(uuid.uuid4)}.hex")
    other = SourceWriter() if local_imports else writer
    arguments = {"tools": Verbatim("list(tools)"), "**": Verbatim("others")}
    construct = (
        f"agent = {new_agent(context.settings, Verbatim('client'), Verbatim('instructions'), other.call, **arguments)}"
    )
    model = f"a simulated {setup.agent.model}" if setup.agent.simulator else setup.agent.name
    functions = _FUNCTIONS.format(
        name=_escaped(spec.name),
        measured=_escaped(f"{model} with a window of {setup.cell.context_window:,} tokens"),
        advice=indented(_advice(setup, bundle, dropped)),
        summary_client="summary_client, " * second_model,
        pass_summary_client="summary_client=summary_client, " * second_model,
        body=indented("\n".join([*writer.imports(), "", *body] if local_imports else body)),
        construct=indented("\n".join([*other.imports(), "", construct] if local_imports else [construct])),
    )
    return functions if local_imports else "\n".join([*writer.imports(), "", "", functions])


def _noting_context(
    setup: Setup, writer: SourceWriter, summary_client: Verbatim, dropped: Collection[str]
) -> StrategyContext:
    plain = build_context(setup)
    noting = _NotingContext(**_fields(plain), writer=writer)
    exact = setup.settings.tokenizer == "tiktoken"
    tokenizer = noting.make(parts.O200kTokenizer if exact else CharacterEstimatorTokenizer)
    if setup.token_scale != 1:
        tokenizer = noting.make(parts.ScaledTokenizer, tokenizer, setup.token_scale)
    options = _options(writer, setup, setup.summarizer, summary_client, setup.settings.summary_max_tokens, dropped)
    summarizer = writer.note(plain.summarizer, parts.Summarizer, summary_client, options)
    context = counting_media(replace(noting, tokenizer=tokenizer, summarizer=summarizer))
    writer.name(context.tokenizer, "tokenizer")
    writer.name(summarizer, "summarizer")
    return context


def _as_argument(bundle: StrategyBundle, writer: SourceWriter) -> object:
    """Return what `add_compaction` is to be given: the strategy alone if that is enough."""
    if writer.has_noted(bundle):
        return bundle
    if bundle.strategy is not None:
        writer.name(bundle.strategy, "strategy")
    for middleware in bundle.middleware:
        writer.name(middleware, type(middleware).__name__.lower())
    around = {name: part for name in ("tools", "middleware", "request_options") if (part := getattr(bundle, name))}
    return writer.note(bundle, StrategyBundle, strategy=bundle.strategy, **around) if around else bundle.strategy


def _reply_cap(setup: Setup) -> int | None:
    """Replies are capped only if --max-output-tokens asked for it. A replay takes that figure from its sample."""
    cap = setup.settings.max_output_tokens
    is_asked = setup.source.seeds_are_alike and cap != SizeSettings().max_output_tokens
    return cap if is_asked else None


def _options(
    writer: SourceWriter,
    setup: Setup,
    target: Target,
    client: Verbatim,
    max_tokens: int | None,
    dropped: Collection[str],
) -> object:
    """Return what the meter and the conversation add to each request of a trial."""
    if target.provider == SIM:
        # No temperature: the simulator ignores it, and many models refuse one.
        changes = {name: found for name in _ROUTE_OF_CLIENT if (found := _beyond_cache_options(setup, target, name))}
        return writer.note(object(), parts.cache_options, client, _CACHE_KEY, max_tokens=max_tokens, **changes)
    options = request_options(target, setup.settings, _CACHE_KEY)
    options |= {"num_ctx": largest_request_tokens(setup)} if target.provider == "ollama" else {}
    # Claude's client has a default cap, which leaves a thinking budget no room.
    if "budget_tokens" in options.get("thinking", {}):
        max_tokens = max_tokens or setup.settings.max_output_tokens
    options |= {"max_tokens": max_tokens, "temperature": setup.temperature}
    options |= {"store": True} if setup.uses_server_history else {}
    return writer.note(object(), dict, **as_adjusted(target, options, dropped))


def _beyond_cache_options(setup: Setup, target: Target, client_class: str) -> dict[str, Any]:
    """Return how this model's options differ from those that `cache_options` gives any. None takes one out."""
    needed = request_options(Target(_ROUTE_OF_CLIENT[client_class], target.model), setup.settings, _CACHE_KEY)
    usual = parts.usual_cache_options(_CACHE_KEY)[client_class]
    return {name: needed.get(name) for name in usual | needed if needed.get(name) != usual.get(name)}


def _call_plugin(plugin: Plugin, context: _NotingContext) -> Any:
    writer, plain = context.writer, StrategyContext(**_fields(context))
    if plugin.package:
        writer.statements.append(f"from {plugin.module} import {plugin.attribute} as build")
    else:
        folder = str(Path(plugin.path).parent)
        if any(plugin.imports(module.name) for module in pkgutil.iter_modules([folder])):
            writer.statements += ["import sys", f"sys.path.append({folder!r})"]
        writer.statements.append(
            f"build = {writer.call(runpy.run_path, plugin.path)}[{writer.expression(plugin.attribute)}]"
        )
    given = {name: value for name, value in _fields(plain).items() if name != "settings"}
    given |= {"settings": dict(plugin.options)} if plugin.options else {}
    return writer.note(plugin(plain), Verbatim("build"), writer.note(plain, StrategyContext, **given))


def _fields(context: StrategyContext) -> dict[str, Any]:
    return {field.name: getattr(context, field.name) for field in fields(StrategyContext)}


def _advice(setup: Setup, bundle: StrategyBundle, dropped: Collection[str]) -> str:
    sentences = ["Build one agent for each session, and keep its `cache_key` if you build it again."]
    if setup.prefix_tokens and bundle.strategy:
        sentences.append(
            f"The budget allows {setup.prefix_tokens:,} tokens for instructions and tool schemas: "
            "lower it if yours take more."
        )
    return "\n".join(
        textwrap.fill(sentence, 96) for sentence in (*sentences, *client_differences(setup.agent, dropped))
    )


def _escaped(text: str) -> str:
    """A plug-in's path or a model's name may hold a backslash or a quote, which would break a docstring."""
    return json.dumps(text, ensure_ascii=False)[1:-1]
