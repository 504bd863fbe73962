"""How a result ships to an agent that is not built on Agent Framework: through the transport, or the proxy.

Those two can run one strategy only, Digest. docs/reference/proxy.md describes them.
"""

from collections.abc import Iterator

from cachebench.analysis.report import CellReport
from cachebench.analysis.row import Row
from cachebench.auditing.clients import client_named, upstream_for
from cachebench.command_lines import command_line
from cachebench.records.schema import Cell
from cachebench.reports.commands import changed_settings
from cachebench.reports.document import Code, Command
from cachebench.settings.experiment import CellSettings

DIGEST = "digest"

_FRAMEWORK = "agent-framework"
# Programs that the user cannot hand a Python object to. A recording names its client by a format or a user agent.
_NOT_PYTHON = ("claude-c", "codex", "gemini-cli", "opencode", "deepseek-harness", "vercel", "dotnet", "/js", "/go")


def is_outside_framework(cell: Cell) -> bool:
    """Whether the cell replays recordings of which none is known to come from Agent Framework for Python."""
    clients = cell.workload.get("clients", ())
    return bool(clients) and _FRAMEWORK not in clients


def ships_anywhere(cell: Cell, strategy: str) -> bool:
    """Digest's fetch tool must be run by the agent, so the transport and the proxy cannot offer it."""
    return strategy == DIGEST and not cell.settings.get("digest_fetch")


def choice_outside_framework(report: CellReport) -> Row | None:
    """Return the cheapest row that qualifies and needs no framework. It may be the control."""
    return next((row for row in report.candidates if row.is_control or ships_anywhere(report.cell, row.strategy)), None)


def ways_to_ship(cell: Cell) -> Iterator[Code | Command]:
    """Say how to give Digest, as it was measured in `cell`, to the client that was recorded."""
    if not any(mark in client.lower() or client == "pi" for client in cell.workload["clients"] for mark in _NOT_PYTHON):
        sdk, client = ("anthropic", "Anthropic") if "claude" in cell.model.lower() else ("openai", "OpenAI")
        lines = (
            "from cachebench_agent import Transport",
            f"client = {sdk}.{client}(http_client={sdk}.DefaultHttpxClient(transport={_transport(cell)}))",
        )
        yield Code(f"To ship {DIGEST} in Python, give your SDK's client this transport:", "\n".join(lines))
    yield Command(f"To ship {DIGEST} to any client, run the proxy, and {_how_to_point(cell)}:", _proxy_command(cell))


def transport_code(cell: Cell) -> str:
    """Return the part of the module that --code writes for such an agent."""
    return f'''def transport():
    """Return {DIGEST} as an HTTP transport, for the openai and anthropic SDKs, sync or async.

    Use it as `OpenAI(http_client=openai.DefaultHttpxClient(transport=transport()))`. For a client that is not
    in Python, run this instead, and {_how_to_point(cell)}:

        {_proxy_command(cell)}
    """
    from cachebench_agent import Transport

    return {_transport(cell)}
'''


def _settings(cell: Cell) -> dict[str, int]:
    """Both doors take prices and the cache's lifetime from the request's model, as the replay did."""
    changed = changed_settings(cell.settings)
    keep = {"keep_tokens": changed["digest_keep_tokens"]} if "digest_keep_tokens" in changed else {}
    return {"digest": CellSettings.model_construct(**changed).input_budget, **keep}


def _transport(cell: Cell) -> str:
    return f"Transport({', '.join(f'{name}={int(value)}' for name, value in _settings(cell).items())})"


def _proxy_command(cell: Cell) -> str:
    return command_line("proxy", [], {"upstream": upstream_for(cell.model), **_settings(cell)})


def _how_to_point(cell: Cell) -> str:
    """Of several recorded clients, one that needs its own settings for the proxy is the one to describe."""
    clients = map(client_named, cell.workload["clients"])
    return max(clients, key=lambda client: bool(client.to_use_proxy)).how_to_point(cell.model)
