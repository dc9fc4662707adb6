"""Starting the Dagster UI and daemon for a project."""

import os
import signal
import socket
import sys
from typing import NoReturn

from scenebench_assets.config import Project
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.core.layout import PROJECT_VARIABLE
from scenebench_assets.graph.instance import dagster_home

# The web server has no authentication.
HOST = "127.0.0.1"
_WORKSPACE = "load_from: [{python_module: {module_name: scenebench_assets.definitions, location_name: scenebench}}]\n"


def serve(project: Project, port: int) -> NoReturn:
    """Become `dagster dev`, so that signals reach it directly and it stops its own children."""
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise InputError(
            f"port {port} cannot be used: {os.strerror(error.errno or 0)}. Choose another with --port"
        ) from error
    home = dagster_home(project)
    os.chdir(write(home / "workspace" / "workspace.yaml", _WORKSPACE).parent)
    # With telemetry off in its settings, the web server would still upload whatever it finds in its `logs` folder.
    settings = {"DAGSTER_HOME": str(home), "DAGSTER_DISABLE_TELEMETRY": "1", PROJECT_VARIABLE: str(project.root)}
    # Dagster's notice recommends a tool for editing Dagster projects, which this is not.
    quiet = ["-W", "ignore:Function `dev_command` is superseded"]
    command = ["-m", "dagster", "dev", "--host", HOST, "--port", str(port), "--log-level", "warning"]
    # A shell starts `scenebench ui &` ignoring SIGINT. Dagster handles SIGTERM alike, and so could not be stopped.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execve(sys.executable, [sys.executable, *quiet, *command], os.environ | settings)
