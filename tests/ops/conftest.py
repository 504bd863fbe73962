"""A real Prefect server with the shipped deployments, real workers, and a real S3 server."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import httpx
import pytest
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter

from cachebench.settings.experiment import Settings
from deployments.stack import PREFECT, environment, running, worker_command
from tests.support import ROOT, SMALL, ScriptableServer, eventually

SETTINGS = {name: value for name, value in SMALL.items() if name in Settings.model_fields}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Stack:
    def __init__(self, folder, port, extra_environment):
        self.folder = folder
        self.origin = f"http://127.0.0.1:{port}"
        self.env = environment(folder / "cli", port) | extra_environment
        self.client = SyncPrefectClient(f"{self.origin}/api")
        self._processes = 0

    @contextmanager
    def process(self, command):
        """Run `command` with an empty home folder and working directory."""
        self._processes += 1
        home = self.folder / f"home-{self._processes}"
        home.mkdir()
        env = self.env | {
            "HOME": str(home),
            "PREFECT_HOME": str(home / ".prefect"),
            "PREFECT_WORKER_QUERY_SECONDS": "1",
            "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO",
        }
        with (self.folder / f"{home.name}.log").open("wb") as log, running(command, env, log, home) as process:
            yield process
            process.kill()  # A worker takes its time to stop in order.

    def worker(self):
        return self.process(worker_command())

    def prefect(self, *arguments):
        return subprocess.run([*PREFECT, *arguments], env=self.env, capture_output=True, text=True, check=False)

    def start(self, deployment="benchmark/on-demand", **parameters):
        found = self.client.read_deployment_by_name(deployment)
        return self.client.create_flow_run_from_deployment(found.id, parameters=parameters).id

    def choose_in_menu(self, page, run_id, item):
        page.goto(f"{self.origin}/v2/runs/flow-run/{run_id}")
        page.locator("main button[aria-haspopup=menu]").first.click()
        page.get_by_role("menuitem", name=item).click()

    def start_small(self, **parameters):
        usual = {"provider": "openai:m", "strategies": "truncation", "repeats": 2, "context_window": 12_000}
        return self.start(**usual | parameters | {"settings": SETTINGS | parameters.get("settings", {})})

    def ended(self, run_id, attempt=1):
        def final():
            time.sleep(0.25)  # Asking more often would starve the server.
            run = self.client.read_flow_run(run_id)
            return run.run_count >= attempt and run.state.is_final() and run

        return eventually(final, timeout=300)

    def artifacts(self, run_id, key):
        found = self.client.read_artifacts(artifact_filter=ArtifactFilter(flow_run_id={"any_": [run_id]}))
        return sorted((one for one in found if one.key == key), key=lambda one: one.created)

    def task_runs(self, run_id):
        return self.client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [run_id]}))


@pytest.fixture(scope="session")
def model_server():
    with ScriptableServer() as server:
        yield server


@pytest.fixture
def provider(model_server):
    """The sim-server that workers are pointed at, healthy and with nothing seen."""
    model_server.conditions = type(model_server.conditions)()
    model_server.intercept = lambda seen: None
    model_server.seen.clear()
    return model_server


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """Return the variables that reach a SeaweedFS with a bucket named `results`."""
    folder = tmp_path_factory.mktemp("s3")
    ports = {name: free_port() for name in ("master", "volume", "filer", "s3")}
    command = ["weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=50", "-volume.minFreeSpace=0"]
    command += ["-volume.preStopSeconds=0", "-s3.port.iceberg=0"]
    command += [
        f"-{name}.port{kind}={port if not kind else free_port()}"
        for name, port in ports.items()
        for kind in ("", ".grpc")
    ]
    variables = {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    variables |= {"FSSPEC_S3_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3']}", "AWS_DEFAULT_REGION": "us-east-1"}

    def listening():
        try:
            return httpx.get(variables["FSSPEC_S3_ENDPOINT_URL"]) is not None
        except httpx.TransportError:
            return False

    with (folder / "log").open("wb") as log, running(command, os.environ | variables, log, folder) as server:
        eventually(listening)
        bucket = "import s3fs; s3fs.S3FileSystem().mkdir('results')"
        subprocess.run([sys.executable, "-c", bucket], env=os.environ | variables, check=True)
        yield variables
        server.kill()


@pytest.fixture(scope="session")
def stack(tmp_path_factory, model_server, s3):
    """What `make stack` starts, less its worker."""
    folder, port = tmp_path_factory.mktemp("stack"), free_port()
    variables = {"CACHEBENCH_RESULTS": str(folder / "results")}
    command = [
        sys.executable,
        ROOT / "deployments/stack.py",
        f"--port={port}",
        f"--home={folder / 'server'}",
        "--no-worker",
    ]
    quick = {"PREFECT_SERVER_SERVICES_SCHEDULER_RECENT_DEPLOYMENTS_LOOP_SECONDS": "1"}
    with (
        subprocess.Popen(command, env=os.environ | variables | quick, stdout=subprocess.PIPE, text=True) as process,
        ExitStack() as stop,
    ):
        stop.callback(process.send_signal, signal.SIGINT)
        assert any(f"http://127.0.0.1:{port}/v2/" in line for line in process.stdout)
        running_stack = Stack(folder, port, variables | model_server.environment() | s3)
        with running_stack.client:
            yield running_stack
        stop.close()
        assert (process.communicate(timeout=60)[0].endswith("Stopped.\n"), process.returncode) == (True, 0)
    with pytest.raises(httpx.ConnectError):
        httpx.get(f"http://127.0.0.1:{port}/api/health")


@pytest.fixture(scope="module")
def worker(stack):
    with stack.worker() as process:
        yield process
