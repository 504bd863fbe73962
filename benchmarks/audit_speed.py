"""Time `cachebench audit` beside ccusage, which is installed from npm and run offline as a black box.

Usage: make bench-audit SESSIONS=FOLDER

The Claude Code logs in FOLDER/claude-code are copied with fresh ids until they make 400 MB. Spans are generated.
"""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import batched, count
from pathlib import Path

from benchmarks.speed import OURS, ROOT, timed

RESULTS = ROOT / "benchmarks/results/audit-speed.json"
PEER = "ccusage@20.0.24"
MEGABYTES = (100, 400)
SPANS = 200_000
RUNS = 5

# The last four characters of a session's, line's, message's, request's or tool call's id.
ID_ENDS = re.compile(rb"(\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{8}|\b(?:msg|req|toolu)_\w{12,})\w{4}\b")


def copy_until(megabytes: int, originals: list[Path], projects: Path) -> None:
    """Add copies, each of which a reader must take for new sessions."""
    for copy in count(len(list(projects.glob("*")))):
        if sum(file.stat().st_size for file in projects.glob("*/*")) >= megabytes * 10**6:
            return
        (project := projects / f"project-{copy}").mkdir(parents=True)
        for original in originals:
            (project / f"{copy}-{original.name}").write_bytes(ID_ENDS.sub(rb"\g<1>%04x" % copy, original.read_bytes()))


def spans(total: int, *, prompts: bool) -> Iterator[dict]:
    """Yield conversations of five turns. A turn is an agent's span, over two calls with a tool's span between."""
    for turn in range(total // 4):
        conversation, number = divmod(turn, 5)
        if number == 0:
            history = []

        def span(step: int, attributes: dict, turn: int = turn) -> dict:
            typed = {
                key: {"intValue" if type(one) is int else "stringValue": str(one)} for key, one in attributes.items()
            }
            return {
                "traceId": f"{turn:032x}",
                "spanId": f"{turn * 4 + step + 1:016x}",
                "parentSpanId": f"{turn * 4 + 1:016x}" if step else "",
                "startTimeUnixNano": f"{1_793_000_000 + 10 * turn + step}000000000",
                "attributes": [{"key": key, "value": value} for key, value in typed.items()],
            }

        yield span(0, {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": f"chat-{conversation}"})
        yield span(2, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "track"})
        exchanges = [
            ("user", {"type": "text", "content": f"Where is order {turn}?"}),
            ("assistant", {"type": "tool_call", "id": f"c{turn}", "name": "track", "arguments": {"order": turn}}),
            ("tool", {"type": "tool_call_response", "id": f"c{turn}", "response": f"Order {turn} is in the depot."}),
            ("assistant", {"type": "text", "content": f"Order {turn} leaves the depot tomorrow."}),
        ]
        for step, pair in zip((1, 3), batched(exchanges, 2), strict=True):
            asked, reply = ({"role": role, "parts": [part]} for role, part in pair)
            attributes = {
                "gen_ai.operation.name": "chat",
                "gen_ai.request.model": "gpt-5.5",
                "gen_ai.usage.input_tokens": 2048 + 64 * len(history),
                "gen_ai.usage.cache_read.input_tokens": 1920 + 64 * len(history) if history else 0,
                "gen_ai.usage.output_tokens": 40,
            }
            if prompts:
                attributes["gen_ai.input.messages"] = json.dumps([*history, asked])
                attributes["gen_ai.output.messages"] = json.dumps([reply])
            history += [asked, reply]
            yield span(step, attributes)


def write_spans(path: Path, total: int, *, prompts: bool) -> None:
    """Write OTLP JSON Lines, as a collector's file exporter does."""
    with path.open("w") as file:
        for batch in batched(spans(total, prompts=prompts), 512):
            print(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": batch}]}]}), file=file)


def main(sessions: Path) -> None:
    originals = sorted((sessions / "claude-code").glob("*.jsonl"))
    if not originals:
        sys.exit(f"{sessions / 'claude-code'} has no logs.")
    sizes, telemetry = [], []
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", temporary, PEER], check=True)
        projects, home = folder / "logs/projects", folder / "empty-home"
        home.mkdir()
        # Python may keep its bytecode, as it would once installed.
        variables = {"HOME": str(home), "CLAUDE_CONFIG_DIR": str(projects.parent), "PYTHONDONTWRITEBYTECODE": ""}
        peer = [f"{folder}/node_modules/.bin/ccusage", "claude", "daily", "--offline", "--json", "--mode", "calculate"]
        commands = {"cachebench": [OURS, "audit", str(projects)], "ccusage": peer}
        for megabytes in MEGABYTES:
            copy_until(megabytes, originals, projects)
            # The two take turns, so that a busy spell of the machine slows both.
            rounds = [{name: timed(command, **variables) for name, command in commands.items()} for _ in range(RUNS)]
            medians = {
                name: sorted((one[name] for one in rounds), key=lambda run: run["seconds"])[RUNS // 2]
                for name in commands
            }
            files = list(projects.glob("*/*"))
            ratio = medians["cachebench"]["seconds"] / medians["ccusage"]["seconds"]
            size = {"megabytes": round(sum(file.stat().st_size for file in files) / 10**6), "files": len(files)}
            sizes.append(size | medians | {"ratio": round(ratio, 2)})
            print(sizes[-1], flush=True)
        for prompts in (False, True):
            write_spans(path := folder / "spans.jsonl", SPANS, prompts=prompts)
            run = timed([OURS, "audit", str(path)], **variables)
            telemetry.append({"spans": SPANS, "prompts": prompts, "cachebench": run})
            print(telemetry[-1], flush=True)
    machine = f"{os.cpu_count()} {platform.machine()} cores, {platform.system()}, Python {platform.python_version()}"
    figures = {"machine": machine, "peer": PEER, "sizes": sizes, "telemetry": telemetry}
    RESULTS.write_text(json.dumps(figures, indent=1) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
