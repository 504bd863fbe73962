"""The clients whose settings we know, so that advice names only what their users can do."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from cachebench.traces.model import Trace

PROXY_PORT = 8787

_PROXY = f"http://127.0.0.1:{PROXY_PORT}"
_ANTHROPIC, _OPENAI = "https://api.anthropic.com", "https://api.openai.com"


class OutputLimit(NamedTuple):
    """A setting that keeps the results of the tools whose names begin with `prefix` to about `characters`."""

    prefix: str
    results: str
    characters: int
    setting: str


@dataclass(frozen=True, eq=False)
class KnownClient:
    """A program that calls a model, and what its user can change.

    `settings` says how to make each kind of what-if that the client allows, with `{amount}` for its size.

    The user of a client that `is_product` cannot edit its code.
    """

    name: str
    settings: Mapping[str, str]
    to_use_proxy: str | None = None
    is_product: bool = False
    smallest_window: int = 0
    output_limits: tuple[OutputLimit, ...] = ()

    def how_to_point(self, model: str) -> str:
        """Say how to send this client's requests through the proxy."""
        known = {_ANTHROPIC: f"set ANTHROPIC_BASE_URL={_PROXY}", _OPENAI: f"set OPENAI_BASE_URL={_PROXY}/v1"}
        by_sdk = None if self.is_product else known.get(upstream_for(model))
        return self.to_use_proxy or by_sdk or f"point the client's base URL at {_PROXY}"


_IN_YOUR_CODE = {
    "one_hour": 'Add "ttl": "1h" to cache_control.',
    "five_minutes": 'Take "ttl" out of cache_control.',
    "cache_on": "Add cache_control to every request.",
    "keep_warm": "Resend an idle conversation's last request, with a reply limit of one token.",
    "compact": "Run it through cachebench proxy --digest {amount}.",
}
AGENT_FRAMEWORK = KnownClient("Agent Framework", _IN_YOUR_CODE | {"compact": "Add Digest({amount}) to its middleware."})

# From code.claude.com/docs/en/env-vars. The limits on output are our choice: a few hundred lines each.
CLAUDE_CODE = KnownClient(
    "Claude Code",
    {
        "one_hour": "Set ENABLE_PROMPT_CACHING_1H=1.",
        "five_minutes": "Set FORCE_PROMPT_CACHING_5M=1.",
        "compact": "Set CLAUDE_CODE_AUTO_COMPACT_WINDOW={amount}.",
    },
    # A base URL turns tool search off unless it is asked for, and every prompt then carries all the tools.
    to_use_proxy=f"start Claude Code with an API key, ANTHROPIC_BASE_URL={_PROXY} and ENABLE_TOOL_SEARCH=true",
    is_product=True,
    smallest_window=100_000,
    output_limits=(
        OutputLimit("Bash", "shell output", 10_000, "Set BASH_MAX_OUTPUT_LENGTH=10000."),
        OutputLimit("Read", "file reads", 20_000, "Set CLAUDE_CODE_FILE_READ_MAX_OUTPUT_TOKENS=5000."),
        OutputLimit("mcp__", "MCP results", 20_000, "Set MAX_MCP_OUTPUT_TOKENS=5000."),
    ),
)
CODEX = KnownClient(
    "Codex",
    {"compact": "Set model_auto_compact_token_limit = {amount} in config.toml."},
    to_use_proxy=f"start Codex with -c openai_base_url={_PROXY}/v1",
    is_product=True,
    output_limits=(OutputLimit("", "tool results", 16_000, "Set tool_output_token_limit = 4000 in config.toml."),),
)
OTHER = KnownClient("your agent", _IN_YOUR_CODE)

# By the start of a log format's name, or of the user agent that the proxy recorded.
_KNOWN = {"claude-code": CLAUDE_CODE, "claude-cli": CLAUDE_CODE, "codex": CODEX, "agent-framework": AGENT_FRAMEWORK}
_OTHER_PRODUCTS = {"gemini-cli": "Gemini CLI", "opencode": "opencode", "pi": "pi"}


def upstream_for(model: str) -> str:
    """Return where the proxy should send a model's requests, or a placeholder for the user to fill in."""
    if model.startswith("claude"):
        return _ANTHROPIC
    return _OPENAI if model.startswith(("gpt", "codex", "o1", "o3", "o4")) else "YOUR_PROVIDERS_URL"


def client_of(trace: Trace) -> KnownClient:
    return client_named(trace.client or trace.format)


@cache
def client_named(name: str) -> KnownClient:
    if name in _OTHER_PRODUCTS:
        return KnownClient(_OTHER_PRODUCTS[name], {"compact": _IN_YOUR_CODE["compact"]}, is_product=True)
    return next((client for start, client in _KNOWN.items() if name.lower().startswith(start)), OTHER)
