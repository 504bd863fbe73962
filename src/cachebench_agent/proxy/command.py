"""`cachebench proxy`, which is also `cachebench-proxy` where only this package is installed."""

import ipaddress
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import httpx2

    from cachebench_agent.transport.http import Transport


class _BadInput(Exception):
    pass


def command(
    *,
    upstream: str,
    port: int = 8787,
    record: Path | None = None,
    digest: int | None = None,
    keep_tokens: int | None = None,
    state: Path | None = None,
    host: str = "127.0.0.1",
) -> int:
    """Record or compact any client's model calls, on their way to the provider.

    Args:
        upstream: The provider's address, such as https://api.openai.com. Each request's path is appended to it.
        port: The port to listen on; 0 takes a free one.
        record: Append each call to this file, for audit and trace.
        digest: Compact each prompt to at most this many tokens, instructions and tools included.
        keep_tokens: How much of a conversation a cut usually leaves. Default: 24000.
        state: The folder in which cuts are kept. Default: ~/.local/state/cachebench.
        host: The address to listen on. Any but loopback lets other machines in.
    """
    from cachebench_agent.proxy.app import Proxy
    from cachebench_agent.proxy.server import serve

    try:
        url = _upstream(upstream)
        transport = _transport(record, digest, keep_tokens, state)
        listener = _listen(host, port)
        address, port = listener.getsockname()[:2]
        if url.host in (host, address, "localhost") and url.port == port:
            listener.close()
            raise _BadInput("--upstream is the proxy's own address: give the provider's, or choose another --port.")
    except _BadInput as error:
        _say(f"cachebench: {error}")
        return 2
    if not ipaddress.ip_address(address).is_loopback:
        _say(
            f"Warning: listening on {address}, beyond loopback. Keys and prompts cross the network unencrypted, "
            f"and anyone who can reach port {port} can call {url.host} through it."
        )

    def announce() -> None:
        _say(_opening(url, record, digest))
        print("\n".join(f"export {line}" for line in _client_settings(url, listener)), flush=True)

    serve(Proxy(url, transport), listener, announce)
    _say(transport.summary())
    if record:
        _say(f"To see where the money went: cachebench audit {record}")
    return 0


def main() -> None:
    try:
        import uvicorn  # noqa: F401
        from cyclopts import App
    except ImportError:
        sys.exit("The proxy needs its extra: install this package again as ./deployments/agent[proxy].")
    App(name="cachebench-proxy", default_command=command, help_format="plaintext")()


def _upstream(text: str) -> "httpx2.URL":
    import httpx2

    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(text)
        if url.userinfo or url.query or url.fragment:
            raise _BadInput("--upstream takes no password and no query: the client sends its own key and parameters.")
        if url.scheme in ("http", "https") and url.host:
            return url
    raise _BadInput("--upstream must be an address such as https://api.openai.com.")


def _transport(record: Path | None, digest: int | None, keep_tokens: int | None, state: Path | None) -> "Transport":
    from cachebench_agent.transport.http import Transport

    for flag, tokens in (("--digest", digest), ("--keep-tokens", keep_tokens)):
        if tokens is not None and tokens <= 0:
            raise _BadInput(f"{flag} must be above zero, not {tokens}.")
    if digest is None and (keep_tokens or state):
        raise _BadInput("--keep-tokens and --state need --digest.")
    if record:
        _check_writable(record.expanduser())
    folder = state or Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state") / "cachebench"
    try:
        return Transport(record=record, digest=digest, keep_tokens=keep_tokens, state=folder)
    except OSError as error:
        raise _BadInput(f"{error} Choose another --state.") from None


def _check_writable(path: Path) -> None:
    """The log only warns when it cannot write, which would show a mistyped path after the first paid call."""
    existing = next(one for one in (path, *path.absolute().parents) if os.path.exists(one))  # noqa: PTH110
    if existing.is_dir() == (existing == path) or not os.access(existing, os.W_OK):
        raise _BadInput(f"--record must name a file that can be written, and {path} is not one.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        raise _BadInput(f"Cannot listen on {host}, port {port} ({error}): choose another --port or --host.") from None
    # Connections inherit this. Without it, a reply's second write can wait 40 ms for the first to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _opening(upstream: "httpx2.URL", record: Path | None, digest: int | None) -> str:
    work = [f"recording to {record}"] * bool(record) + [f"compacting to {digest or 0:,} tokens"] * bool(digest)
    return f"Relaying to {upstream}, {' and '.join(work) or 'unchanged'}. Ctrl-C stops. Point a client here with:"


def _client_settings(upstream: "httpx2.URL", listener: socket.socket) -> list[str]:
    """OpenAI's clients expect the API's version in their base URL, and Anthropic's add it themselves."""
    address, port = listener.getsockname()[:2]
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    ours = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
    has_version = any(segment.startswith("v1") for segment in upstream.path.split("/"))
    openai, anthropic = f"OPENAI_BASE_URL={ours}{'' if has_version else '/v1'}", f"ANTHROPIC_BASE_URL={ours}"
    if has_version or upstream.host == "api.openai.com":
        return [openai]
    return [anthropic] if upstream.host == "api.anthropic.com" else [openai, anthropic]


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
