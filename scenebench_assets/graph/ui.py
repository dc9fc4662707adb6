"""Running the Dagster UI and daemon for a project, and making them follow its settings."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import yaml

from scenebench_assets.config import load_project
from scenebench_assets.core.digests import stamp
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.core.layout import FILE_NAME, PROJECT_VARIABLE
from scenebench_assets.graph.instance import dagster_home
from scenebench_assets.pipeline.project import Project

# The web server has no authentication.
HOST = "127.0.0.1"
_LOCATION = "scenebench"
_SOCKET = "code.sock"
"""Relative to the servers' folder: Dagster keeps the sensor's history under this address, so it must not change."""
_RELOAD = f'mutation {{reloadRepositoryLocation(repositoryLocationName: "{_LOCATION}") {{__typename}}}}'
# Dagster's commands need not be on the PATH.
_SCRIPT = """
import importlib.metadata, sys
del sys.argv[0]
sys.exit(importlib.metadata.entry_points(group="console_scripts")[sys.argv[0]].load()())
"""
_POLL_S, _STOP_S = 0.3, 20


def serve(project: Project, port: int) -> None:
    """Until Ctrl-C or SIGTERM."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        problem = os.strerror(error.errno or 0)
        raise InputError(f"port {port} cannot be used: {problem}. Choose another with --port") from error
    # With telemetry off in its settings, the web server would still upload whatever it finds in its `logs` folder.
    variables = {"DAGSTER_HOME": str(dagster_home(project)), "DAGSTER_DISABLE_TELEMETRY": "1"}
    variables[PROJECT_VARIABLE] = str(project.root)
    # A shell starts `scenebench ui &` ignoring SIGINT, and so would the servers.
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under `nohup`.
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as scratch, ExitStack() as servers:
        location = {"grpc_server": {"socket": _SOCKET, "location_name": _LOCATION}}
        write(Path(scratch, "workspace.yaml"), yaml.safe_dump({"load_from": [location]}))

        def start(*command: str) -> subprocess.Popen:
            return servers.enter_context(_running(command, scratch, variables))

        module = ["-m", "scenebench_assets.definitions", "--location-name", _LOCATION]
        processes = [start("dagster", "code-server", "start", "--socket", _SOCKET, *module)]
        while not Path(scratch, _SOCKET).exists():
            _pause(processes)
        processes.append(start("dagster-daemon", "run"))
        processes.append(
            start("dagster-webserver", "--host", HOST, "--port", str(port), "--dagster-log-level", "warning")
        )
        _follow(project, port, processes)


@contextmanager
def _running(command: tuple[str, ...], folder: str, variables: dict[str, str]) -> Iterator[subprocess.Popen]:
    """In a session of its own, so that Ctrl-C stops the servers in order, and each with its children."""
    arguments = [sys.executable, "-c", _SCRIPT, *command, "--log-level", "warning"]
    process = subprocess.Popen(arguments, cwd=folder, env=os.environ | variables, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            try:
                os.killpg(process.pid, signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_STOP_S)
            finally:
                os.killpg(process.pid, signal.SIGKILL)


def _pause(processes: list[subprocess.Popen]) -> None:
    time.sleep(_POLL_S)
    if any(process.poll() is not None for process in processes):
        raise InputError("one of Dagster's servers has stopped. Its own message is above")


def _follow(project: Project, port: int, processes: list[subprocess.Popen]) -> None:
    """Load the definitions again whenever the settings call for other tables."""
    loaded, seen = project.tables.keys(), None
    while True:
        _pause(processes)
        if not (project.out / "dagster" / "dagster.yaml").is_file():
            raise InputError(
                "the UI has stopped, as its run history was deleted. Start it again", project.out / "dagster"
            )
        if (now := stamp(project.root / FILE_NAME)) == seen:
            continue
        try:
            wanted = load_project(project.root, project.lanes).tables.keys()
            if wanted != loaded:
                url = f"http://{HOST}:{port}/graphql"
                httpx.post(url, json={"query": _RELOAD}, timeout=300, trust_env=False).raise_for_status()
            loaded, seen = wanted, now
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            seen = now
        except httpx.HTTPError:
            pass  # The web server is still starting.
