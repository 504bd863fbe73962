"""Write the Python that puts a measured strategy into the user's own agent."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

from cachebench.settings.experiment import CellSettings
from cachebench.strategies.bundle import recall_settings
from cachebench.strategies.catalog import Entry
from cachebench.strategies.context import BuildContext
from cachebench.strategies.library import maf
from cachebench.strategies.plugins import Plugin

_INDENT, _LINE = "    ", 100
_TIKTOKEN = """class O200k:
    encoding = tiktoken.get_encoding("o200k_base")

    def count_tokens(self, text):
        return len(self.encoding.encode_ordinary(text))
"""


class _Code(str):
    """Text that is already Python."""


@dataclass(frozen=True)
class _Transcriber(BuildContext):
    """A workbench on which making something gives its source."""

    imports: dict[str, set[str]] = field(default_factory=dict)

    def make(self, kind: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
        parameters = inspect.signature(kind).parameters
        given = {name: value for name, value in keywords.items() if value is not None or parameters[name].default}
        lines = [*map(self.source, arguments), *(f"{name}={self.source(value)}" for name, value in given.items())]
        return _Code(self.source(kind) + _bracketed("()", lines))

    def source(self, value: Any) -> str:
        if isinstance(value, list):
            return _bracketed("[]", list(map(self.source, value)))
        if callable(value):
            module = value.__module__
            self.imports.setdefault(module.partition("._")[0], set()).add(value.__name__)
            return str(value.__name__)
        return value if isinstance(value, _Code) else repr(value)


def wiring(entry: Entry, settings: CellSettings) -> str:
    """Return a module with `build_agent(client, instructions, tools)`. Build one agent for each session."""
    bench = _Transcriber(settings.input_budget, cast("Any", _Code("tokenizer")), cast("Any", _Code("client")), settings)
    bench.imports["agent_framework"] = {"Agent"}
    body, arguments = [], ["client", "instructions", "tools=[*tools]"]
    if entry.build is not None:
        bench.imports["agent_framework"] |= {"CompactionProvider", "InMemoryHistoryProvider"}
        body = [f"tokenizer = {_tokenizer(bench)}", f"strategy = {_strategy(entry, bench)}"]
        body.append("after_each_turn = CompactionProvider(after_strategy=strategy, tokenizer=tokenizer)")
        arguments += [
            "context_providers=[InMemoryHistoryProvider(), after_each_turn]",
            "compaction_strategy=strategy",
            "tokenizer=tokenizer",
            "require_per_service_call_history_persistence=True",
            'default_options={"store": False} if getattr(client, "STORES_BY_DEFAULT", False) else None',
        ]
    if entry.recall:
        body += _recall(bench, repeats=entry.summarizer)
        arguments[2:3] = ["tools=[*tools, recall_tool]", "middleware=[recall]"]
    uses_tiktoken = entry.build is not None and settings.tokenizer == "tiktoken"
    modules = [*["import runpy"] * isinstance(entry.build, Plugin), *["import tiktoken"] * uses_tiktoken]
    imports = [_import(module, sorted(names)) for module, names in sorted(bench.imports.items())]
    function = _indented("\n".join([*body, f"return Agent{_bracketed('()', arguments)}"]))
    definitions = [*[_TIKTOKEN] * uses_tiktoken, f"def build_agent(client, instructions, tools=()):\n{function}\n"]
    return "\n".join([*modules, *imports]) + "\n\n\n" + "\n\n".join(definitions)


def _tokenizer(bench: _Transcriber) -> str:
    if bench.settings.tokenizer == "tiktoken":
        return "O200k()"
    bench.imports["agent_framework"].add("CharacterEstimatorTokenizer")
    return "CharacterEstimatorTokenizer()"


def _strategy(entry: Entry, bench: _Transcriber) -> str:
    if isinstance(plugin := entry.build, Plugin):
        bench.imports["types"] = {"SimpleNamespace"}
        context = f"SimpleNamespace(max_input_tokens={bench.max_input_tokens}, tokenizer=tokenizer, summarizer=client)"
        if not plugin.package:
            return f"runpy.run_path({plugin.path!r})[{plugin.attribute!r}]({context})"
        bench.imports.setdefault(plugin.module, set()).add(plugin.attribute)
        return f"{plugin.attribute}({context})"
    assert entry.build is not None
    return str(entry.build(bench))


def _recall(bench: _Transcriber, *, repeats: bool) -> list[str]:
    settings = bench.settings
    records = bench.source(maf.ToolResultAnchoredSummarizationCompactionStrategy)
    links = {"arm": _Code("gate.arm"), "disarm": _Code("gate.disarm"), "reforce": _Code("records.take_reforce")}
    middleware = bench.make(
        maf.ToolResultRecallMiddleware,
        trigger_fraction=settings.trigger_fraction,
        **links,
        **recall_settings(bench, always_repeats=repeats),
    )
    tool = bench.make(maf.make_recall_tool, _Code("gate"), target_tokens=settings.record_target_tokens or None)
    return [
        f"records = {bench.source(maf.find_nested_strategy)}(strategy, {records})",
        f"gate = {bench.make(maf.RecallGate)}",
        f"recall_tool = {tool}",
        f"recall = {middleware}",
    ]


def _import(module: str, names: list[str]) -> str:
    line = f"from {module} import {', '.join(names)}"
    return line if len(line) <= _LINE else f"from {module} import {_bracketed('()', names)}"


def _bracketed(brackets: str, items: list[str]) -> str:
    inside = "".join(f"\n{_indented(item)}," for item in items)
    return f"{brackets[0]}{inside}\n{brackets[1]}" if items else brackets


def _indented(text: str) -> str:
    return "\n".join(_INDENT + line for line in text.split("\n"))
