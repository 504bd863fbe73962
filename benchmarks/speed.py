"""Time cachebench beside maf-cachebench 0.4.1, which is installed by name and run as a black box.

Usage: make bench-speed [PARTS="instant share"]   (all parts take about 18 minutes, 12 of them waiting)
"""

import json
import logging
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.published_cells import published_cells

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks/results/speed.json"
OURS = str(Path(sys.executable).with_name("cachebench"))
REFERENCE = "maf-cachebench[openai,tiktoken]==0.4.1"
CELL = """--agent harness --context-window 120000 --fill 1.5 --probe-repeats 1 --tokenizer tiktoken --repeats 1
    --markers-per-tool 8 --assumed-reply-tokens 384 --answer-max-tokens 12000 --record-max-tokens 2048
    --price-input 0.20 --price-cached 0.02 --price-output 1.20"""
FIRST_RELEASE = "029d8b5"
MODEL = "openrouter:gpt-5.6-luna"


def timed(command: list[str], **variables: str) -> dict[str, float]:
    """Run `command` in an empty folder, and return its wall time, CPU time and peak memory."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=os.environ | variables, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, status
        if status:
            log.seek(0)
            sys.exit(f"{command[:2]} failed:\n{log.read().decode()[-2000:]}")
    figures = {"seconds": seconds, "cpu_seconds": usage.ru_utime + usage.ru_stime, "megabytes": usage.ru_maxrss / 1024}
    return {name: round(value, 2) for name, value in figures.items()}


def cell_flags() -> list[str]:
    """The published cell has the twenty strategies that maf-cachebench has too."""
    _, rows = published_cells()[1]
    return [*CELL.split(), "--strategies", ",".join(rows)]


@contextmanager
def sim_server(latency: float) -> Iterator[dict[str, str]]:
    command = [OURS, "sim-server", "--port=0", "--tokenizer=tiktoken", "--sim-reply-tokens=384", f"--latency={latency}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            origin = server.stdout.readline().strip().removesuffix("/v1")
            yield {"OPENROUTER_BASE_URL": f"{origin}/api/v1", "OPENROUTER_API_KEY": "none"}
        finally:
            server.terminate()


@contextmanager
def installed(requirement: str) -> Iterator[str]:
    """Install a package into a throwaway environment, and yield the folder of its programs."""
    uv = os.environ.get("UV", "uv")
    with tempfile.TemporaryDirectory() as environment:
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, environment], check=True)
        install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", environment]
        subprocess.run([*install, requirement], check=True)
        yield f"{environment}/bin"


def reference(latency: float) -> dict[str, float]:
    import httpx

    with installed(REFERENCE) as programs, sim_server(latency) as variables:
        command = [f"{programs}/cachebench_live", MODEL, "--summarizer-provider", MODEL, *cell_flags()]
        figures = timed(command, **variables)
        return figures | {"requests": httpx.get(f"{variables['OPENROUTER_BASE_URL']}/books").json()["requests"]}


def over_http() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as home, sim_server(0.5) as variables:
        return timed([OURS, "live", MODEL, "--concurrency", "20", *cell_flags()], PREFECT_HOME=home, **variables)


def cpu_shares() -> dict[str, float]:
    """Sample the stack on CPU time, and give each sample to the innermost frame that has an owner."""
    from cachebench.run.plan import plan_cell
    from cachebench.settings.experiment import Experiment
    from cachebench.trial.controller import RunController
    from cachebench.trial.trial import run_trial

    samples: Counter[str] = Counter()

    def sample(_, frame) -> None:
        stack = []
        while frame:
            stack.append(f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name}")
            frame = frame.f_back
        samples[_owner(stack)] += 1

    logging.disable(logging.CRITICAL)
    settings, rows = published_cells()[1]
    plan = plan_cell(Experiment.parse(settings | {"strategies": list(rows)}), "speed")
    signal.signal(signal.SIGPROF, sample)
    signal.setitimer(signal.ITIMER_PROF, 0.004, 0.004)
    for entry in plan.entries:
        run_trial(plan.setup, entry, 1, RunController())
    signal.setitimer(signal.ITIMER_PROF, 0)
    return {owner: round(100 * count / samples.total(), 1) for owner, count in samples.items()}


def _owner(stack: list[str]) -> str:
    if any(frame.startswith(("cachebench.simulator", "cachebench.prompts.tokens")) for frame in stack):
        return "simulator_and_tokenizer"
    # Copying the snapshot runs the framework's code, but it is our doing.
    if any(frame in ("cachebench.trial.session:restore", "cachebench.trial.session:snapshot") for frame in stack):
        return "ours"
    known = (frame for frame in stack if frame.startswith(("cachebench", "agent_framework", "maf_compaction")))
    return "ours" if next(known, "cachebench").startswith("cachebench") else "libraries"


def report_on_10_000() -> dict[str, float]:
    """Twenty strategies on 500 seeds of the default cell, made by copying one seed's records."""
    with tempfile.TemporaryDirectory() as folder:
        timed([OURS, "live", "--no-prefect", *cell_flags()[-2:], "--repeats=1", f"--results={folder}/one.jsonl"])
        records = list(map(json.loads, Path(folder, "one.jsonl").read_text().splitlines()))
        with Path(folder, "many.jsonl").open("w") as many:
            for seed in range(1, 501):
                for record in records:
                    copy = record | {"seed": seed, "attempt": f"{record['attempt']}-{seed}"}
                    many.write(json.dumps(copy, separators=(",", ":")) + "\n")
        return timed([OURS, "report", many.name]) | {"file_megabytes": round(Path(many.name).stat().st_size / 2**20)}


def seeds(count: int) -> dict[str, float]:
    flags = ["--no-prefect", "--runner=threads", "--strategies=truncation,summarization", f"--repeats={count}"]
    return timed([OURS, "live", *flags])


def long_trace(program: str, calls: int, *flags: str) -> dict[str, float]:
    """Replay a conversation in which each turn looks up an order, which takes two calls and four messages."""
    messages = [{"role": "system", "content": "Help the customer."}]
    for turn in range(calls // 2):
        call = {"id": f"c{turn}", "type": "function", "function": {"name": "find_order", "arguments": "{}"}}
        lines = (f"Parcel PK-{turn:03d}{line} left depot {turn % 7} on day {line + 1}." for line in range(8))
        messages += [
            {"role": "user", "content": f"Where is my order number {turn + 1}?"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{turn}", "content": " ".join(lines)},
            {"role": "assistant", "content": f"Parcel PK-{turn:03d}7 has left, after parcel PK-{turn // 2:03d}3."},
        ]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "long.json")).write_text(json.dumps(messages))
        return timed([program, "trace", str(path), *flags], PREFECT_HOME=f"{folder}/prefect")


def truncated_trace(program: str) -> dict[str, float]:
    return long_trace(program, 500, "--no-prefect", "--runner=threads", "--strategies=truncation")


def long_trace_before() -> dict[str, float]:
    """The same, on the first release, built from this repository's history."""
    with installed(f"git+{ROOT.as_uri()}@{FIRST_RELEASE}") as programs:
        return truncated_trace(f"{programs}/cachebench")


PARTS = {
    "reference_http": lambda: reference(0.5),
    "http": over_http,
    "reference_instant": lambda: reference(0),
    "instant": lambda: timed([OURS, "live", "--no-prefect", *cell_flags()]),
    "share": cpu_shares,
    "help": lambda: sorted((timed([OURS, "--help"]) for _ in range(5)), key=lambda run: run["seconds"])[2],
    "report": report_on_10_000,
    "long_trace": lambda: truncated_trace(OURS),
    "long_trace_before": long_trace_before,
    "digest_200": lambda: long_trace(OURS, 200, "--strategies=digest", "--budget=12000"),
    "digest_2000": lambda: long_trace(OURS, 2_000, "--strategies=digest", "--budget=12000"),
    "seeds_5": lambda: seeds(5),
    "seeds_50": lambda: seeds(50),
}


def measure(part: str) -> dict[str, float]:
    return PARTS[part]()


def main(parts: list[str]) -> None:
    for part in parts or PARTS:
        # A child's peak memory starts from its parent's, so no part may run in a process that another has grown.
        with ProcessPoolExecutor(1) as fresh:
            figures = fresh.submit(measure, part).result()
        print(part, figures, flush=True)
        stored = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        machine = (
            f"{os.cpu_count()} {platform.machine()} cores, {platform.system()}, Python {platform.python_version()}"
        )
        RESULTS.write_text(json.dumps(stored | {"machine": machine, part: figures}, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
