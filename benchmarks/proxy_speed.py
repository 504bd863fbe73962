"""Time the proxy beside cliffcompaction's, which is run as a black box, in front of a provider that takes no time.

Usage: make bench-proxy [PARTS="latency streams stall"]   (Linux: it runs where there is only loopback)
"""

import asyncio
import http.client
import json
import multiprocessing
import os
import platform
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median, quantiles

import psutil

from cachebench.prompts.tokens import get_tokenizer
from cachebench.workloads.filler import Writer

RESULTS = Path(__file__).parent / "results/proxy-speed.json"
BIN = Path(sys.executable).parent
MODEL = "claude-sonnet-5"
REQUEST_BYTES, TIMED_CALLS = 400_000, 60
STREAMS, EVENTS, EVENT_CHARACTERS = 200, 100, 4_000
CUT_STEPS = 2_500
BUDGET = 40_000
HEADERS = {"content-type": "application/json", "x-claude-code-session-id": "benchmark"}

OURS = "cachebench proxy --port {port} --upstream {upstream}"
DIGEST = f" --digest {BUDGET} --state state"
PROXIES = {
    "cachebench proxy": OURS,
    "--record": OURS + " --record calls.jsonl",
    "--digest": OURS + DIGEST,
    "--record --digest": OURS + " --record calls.jsonl" + DIGEST,
    "cliffcompaction": f"cliff serve --port {{port}} --threshold {BUDGET} --keep-recent 10"
    " --anthropic-upstream {upstream} --openai-upstream {upstream}",
}


def event(**fields: object) -> bytes:
    """Return a server-sent event as one chunk of HTTP."""
    data = f"event: {fields['type']}\ndata: {json.dumps(fields)}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Stream a reply of as many events as the request's header asks for. A token is four bytes of the request."""
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := (await reader.readuntil(b"\r\n\r\n")).decode().lower():
            headers = dict(line.split(": ", 1) for line in head.splitlines()[1:-1])
            size = len(await reader.readexactly(int(headers["content-length"])))
            events = int(headers.get("x-events", 0))
            message = {"id": "msg", "model": MODEL, "usage": {"input_tokens": size // 4, "output_tokens": 1}}
            reply = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n"
            reply += b"x-received-bytes: %d\r\n\r\n" % size + event(type="message_start", message=message)
            reply += event(type="content_block_start", index=0, content_block={"type": "text", "text": "Read."})
            delta = event(type="content_block_delta", index=0, delta={"text": "x" * EVENT_CHARACTERS})
            for _ in range(events):
                writer.write(reply + delta)
                reply = b""
                await writer.drain()
                await asyncio.sleep(0.2)
            writer.write(reply + event(type="message_stop") + b"0\r\n\r\n")


def provide(listener: socket.socket) -> None:
    async def serve() -> None:
        await (await asyncio.start_server(answer, sock=listener, limit=2**20, backlog=1024)).serve_forever()

    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    asyncio.run(serve())


@contextmanager
def running(command: str, upstream_port: int) -> Iterator[tuple[int, psutil.Process]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program, *flags = command.format(port=port, upstream=f"http://127.0.0.1:{upstream_port}").split()
    with tempfile.TemporaryDirectory() as home:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([BIN / program, *flags], cwd=home, env={"HOME": home}, **quiet)
        try:
            while process.poll() is None:
                with suppress(ConnectionError):
                    post(port, request([{"role": "user", "content": "Hi."}]))
                    break
                time.sleep(0.1)
            assert process.poll() is None, f"{program} did not start"
            yield port, psutil.Process(process.pid)
        finally:
            process.kill()
            process.wait()


def history(name: str, steps: int) -> list[dict]:
    """Return a coding agent's conversation, with about 2 KB in each step."""
    writer = Writer(name, get_tokenizer("estimator"))
    messages: list[dict] = [{"role": "user", "content": f"Review every module of {name}."}]
    for step in range(steps):
        call = {"type": "tool_use", "id": f"toolu_{step}", "name": "read", "input": {"path": f"src/module_{step}.py"}}
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": writer.document(400)}
        messages.append({"role": "assistant", "content": [{"type": "text", "text": writer.paragraph(30)}, call]})
        messages.append({"role": "user", "content": [result]})
    return messages


def request(messages: list[dict]) -> bytes:
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    tools = [{"name": f"tool_{n}", "description": "Reads a file. " * 50, "input_schema": schema} for n in range(15)]
    options = {"model": MODEL, "max_tokens": 999, "stream": True, "cache_control": {"type": "ephemeral"}}
    return json.dumps(options | {"system": "Review code. " * 800, "tools": tools, "messages": messages}).encode()


def post(port: int, body: bytes) -> tuple[float, int]:
    """Return the milliseconds until the reply's last byte, and the bytes that reached the provider."""
    # Servers close an idle connection after different times, so each call gets a new one, before its clock starts.
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.connect()
    started = time.perf_counter()
    connection.request("POST", "/v1/messages", body, HEADERS)
    reply = connection.getresponse()
    assert (reply.status, b"message_stop" in reply.read()) == (200, True)
    return 1000 * (time.perf_counter() - started), int(reply.headers["x-received-bytes"])


def latency(upstream: int) -> dict:
    """Grow one conversation through 400 KB. Each call goes to every proxy in turn, so all meet the same noise."""
    messages = history("latency", 400)
    bodies = [request(messages[:end]) for end in range(1, len(messages), 2)]
    middle = next(place for place, body in enumerate(bodies) if len(body) >= REQUEST_BYTES)
    warm_up, *timed = bodies[middle - TIMED_CALLS // 2 - 1 : middle + TIMED_CALLS // 2]
    with ExitStack() as stack:
        proxies = {name: stack.enter_context(running(command, upstream)) for name, command in PROXIES.items()}
        sent = {name: post(port, warm_up)[1] for name, (port, _) in proxies.items()}
        between_cuts: dict[str, list[tuple[float, float, int]]] = {name: [] for name in proxies}
        for body in timed:
            direct = post(upstream, body)[0]
            for name, (port, process) in proxies.items():
                cpu = cpu_milliseconds(process)
                milliseconds, size = post(port, body)
                # A call that sends the provider less than the last one did has made a cut.
                if size > sent[name]:
                    between_cuts[name].append((milliseconds - direct, cpu_milliseconds(process) - cpu, size))
                sent[name] = size
    results = {}
    for name, calls in between_cuts.items():
        added, cpu, sizes = zip(*calls, strict=True)
        results[name] = {
            "added_median_ms": round(median(added), 1),
            "added_p90_ms": round(quantiles(added, n=10)[-1], 1),
            "cpu_median_ms": round(median(cpu), 1),
            "cuts": len(timed) - len(calls),
            "sent_kb": round(median(sizes) / 1000),
        }
    return results


def cpu_milliseconds(process: psutil.Process) -> float:
    """Read Linux's own count for each thread, since psutil's is in steps of 10 ms."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat")) / 1e6


def streams(upstream: int) -> dict:
    """Watch the proxy's memory while 200 long replies pass at once."""

    async def read(port: int, body: bytes, received: list[int], number: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        head = f"POST /v1/messages HTTP/1.1\r\nhost: 127.0.0.1\r\nx-events: {EVENTS}\r\nconnection: close\r\n"
        writer.write(f"{head}content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n".encode() + body)
        while data := await reader.read(2**16):
            received[number] += len(data)
            if b"cachebench proxy:" in data:
                print(data.rpartition(b"\r\n")[2].decode(), file=sys.stderr)
        writer.close()

    async def watch(port: int, process: psutil.Process) -> dict:
        received, memory, most_open = [0] * STREAMS, {"idle_mb": process.memory_info().rss}, 0
        bodies = [request(history(f"stream {number}", 2)) for number in range(STREAMS)]
        whole = EVENTS * EVENT_CHARACTERS
        reading = asyncio.gather(*(read(port, body, received, number) for number, body in enumerate(bodies)))
        while not reading.done():
            await asyncio.sleep(0.05)
            most_open = max(most_open, sum(0 < size < whole for size in received))
            for percent in (20, 50, 90):
                if sum(received) >= STREAMS * whole * percent / 100:
                    memory.setdefault(f"at_{percent}_percent_mb", process.memory_info().rss)
        counts = {"open_at_once": most_open, "completed": sum(size > whole for size in received)}
        return {name: round(size / 1e6) for name, size in memory.items()} | counts

    results = {}
    for name in ("--digest", "--record --digest", "cliffcompaction"):
        with running(PROXIES[name], upstream) as (port, process):
            results[name] = asyncio.run(watch(port, process))
    return results


def stall(upstream: int) -> dict:
    """Time small calls while another conversation, of 5,000 messages, gets its first cut."""
    large, small, results = request(history("large", CUT_STEPS)), request(history("small", 2)), {}
    for name in ("--digest", "--record --digest", "cliffcompaction"):
        with running(PROXIES[name], upstream) as (port, _), ThreadPoolExecutor() as pool:
            others = []
            cut = pool.submit(post, port, large)
            while not others or not cut.done():
                others.append(post(port, small)[0])
                time.sleep(0.01)
            results[name] = {
                "large_call_ms": round(cut.result()[0]),
                "other_calls": len(others),
                "their_median_ms": round(median(others), 1),
                "their_longest_ms": round(max(others), 1),
            }
    return results


def main() -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Run this with `make bench-proxy`, which takes the network away from the rival.")
    parts = {part.__name__: part for part in (latency, streams, stall)}
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    results |= {"python": platform.python_version(), "machine": platform.machine(), "cores": os.cpu_count()}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        multiprocessing.Process(target=provide, args=(listener,), daemon=True).start()
        for name in sys.argv[1:] or parts:
            results[name] = parts[name](listener.getsockname()[1])
            print(name, *(f"  {proxy:20}{figures}" for proxy, figures in results[name].items()), sep="\n", flush=True)
    RESULTS.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
