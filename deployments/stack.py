"""Start a local Prefect server, the work pool, the deployments and a worker. Ctrl-C stops them all."""

import argparse
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import httpx

POOL = "cachebench"
ROOT = Path(__file__).resolve().parent.parent
PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]
_START_SECONDS = 180
_STOP_SECONDS = 15


def environment(home: Path, port: int) -> dict[str, str]:
    """Keep the stack apart from the user's own Prefect profile, and from the network."""
    bypassed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return {
        "CACHEBENCH_RESULTS": str(ROOT / "runs"),
        "CACHEBENCH_LOGS": str(ROOT / "runs/sample-logs"),
        **{
            name: value for name, value in os.environ.items() if not name.startswith(("PREFECT_API", "PREFECT_PROFILE"))
        },
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        # A proxy cannot reach this machine.
        **dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, [bypassed, "127.0.0.1", "localhost"]))),
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }


@contextmanager
def running(
    command: list[str], env: dict[str, str], log: IO[bytes], cwd: Path = ROOT
) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command` in a process group of its own, so that it is stopped in order and with its children."""
    process = subprocess.Popen(
        command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGINT)
            process.wait(_STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def worker_command() -> list[str]:
    return [*PREFECT, "worker", "start", "--pool", POOL, "--type", "process"]


def serve(home: Path, port: int, *, worker: bool) -> None:
    env, log_path = environment(home, port), home / "stack.log"
    home.mkdir(parents=True, exist_ok=True)
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            sys.exit(f"Port {port} is in use: run `make stack PORT=another`.")
    print(f"Starting Prefect; its log is {log_path}", flush=True)
    with ExitStack() as stack:
        log = stack.enter_context(log_path.open("wb"))
        server = [*PREFECT, "server", "start", "--host", "127.0.0.1", "--port", str(port)]
        processes = [stack.enter_context(running(server, env, log))]
        _wait_until_healthy(processes[0], env["PREFECT_API_URL"], log_path)
        for step in (
            ["work-pool", "create", POOL, "--type", "process", "--overwrite"],
            ["deploy", "--all", "--prefect-file", "deployments/prefect.yaml"],
        ):
            if subprocess.run([*PREFECT, *step], env=env, cwd=ROOT, stdout=log, stderr=log).returncode:
                sys.exit(f"`prefect {' '.join(step)}` failed: see {log_path}.")
        if worker:
            processes.append(stack.enter_context(running(worker_command(), env, log)))
        print(
            f"Ready. The UI is at http://127.0.0.1:{port}/v2/ and records go under {env['CACHEBENCH_RESULTS']}\n"
            f"In another terminal:\n  export PREFECT_API_URL={env['PREFECT_API_URL']}\n"
            "  .venv/bin/prefect deployment run benchmark/on-demand --watch\nCtrl-C stops everything.",
            flush=True,
        )
        while all(process.poll() is None for process in processes):
            time.sleep(0.5)
        sys.exit(f"The server or the worker ended: see {log_path}.")


def _wait_until_healthy(server: subprocess.Popen[bytes], url: str, log_path: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(f"{url}/health", trust_env=False).is_success:
                return
        time.sleep(0.2)
    sys.exit(f"The server did not start: see {log_path}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=4200)
    parser.add_argument("--home", type=Path, default=ROOT / ".cache/prefect", help="where Prefect keeps its database")
    parser.add_argument("--no-worker", action="store_true", help="leave the pool to workers of your own")
    options = parser.parse_args()
    # A shell starts background jobs with SIGINT ignored, and children would inherit that.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(options.home.resolve(), options.port, worker=not options.no_worker)
    print("Stopped.")
