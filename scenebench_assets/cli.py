"""The `scenebench` command. Each one imports what it needs when it runs."""

import atexit
import gc
import io
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.layout import DEMO_FOLDER, label_folder

app = typer.Typer(
    description="Checked tables, paper-ready LaTeX and one report for robot-learning evaluations.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder that holds scenebench.toml.")]


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


@app.callback()
def _prepare() -> None:
    _spare_the_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A locale such as CP949 lacks some of what is printed. Only a terminal has to be spoken to in its encoding.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")


def _spare_the_collector() -> None:
    # By default it walks the libraries' million objects several times during imports, and once more on exit.
    gc.set_threshold(20_000)
    # Triton, which torch imports, prints a page of leaks unless that last collection frees its objects.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        typer.secho(f"Error: {error}", fg="red", err=True)
        raise typer.Exit(2) from error


@app.command()
def demo(folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="A new or empty folder.")] = DEMO_FOLDER) -> None:
    """Write a small synthetic project, run it and show the results."""
    typer.echo(f"Preparing the synthetic project in {folder}", err=True)
    with _plain_errors():
        from scenebench_assets.demo.project import write_demo
        from scenebench_assets.lanes import LANES

        write_demo(folder, LANES)
    run(folder)
    if labels := next((path for lane in LANES for path in (folder / "example_labels" / lane.name).glob("*")), None):
        start, target = shlex.join(["scenebench", "ui", str(folder)]), label_folder(folder, labels.parent.name)
        typer.echo(f"\nTo watch people's labels replace the machine's, start\n  {start}")
        typer.echo(f"and in another terminal\n  {shlex.join(['cp', str(labels), str(target)])}")


@app.command()
def init(folder: Folder) -> None:
    """Write a commented scenebench.toml, filled in for the result files that are there, and the label folders."""
    with _plain_errors():
        from scenebench_assets.commands.init import init_project

        path, found = init_project(folder)
    advice = "\n".join([*found, "Then:"]) if found else "Uncomment a lane there, then:"
    typer.echo(f"Wrote {path}. {advice} {shlex.join(['scenebench', 'run', str(folder)])}")


@app.command()
def compare(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Result files, or folders of them.")],
    n_trials: Annotated[int | None, typer.Option(min=1, help="The trials behind each bare rate.")] = None,
    rate_unit: Annotated[
        Literal["share", "percent", "count"] | None, typer.Option(help="What a bare number is, where that is open.")
    ] = None,
    unpaired: Annotated[bool, typer.Option("--unpaired", help="Equal ids are not the same trial.")] = False,
) -> None:
    """Print the success rates and the verdict for some result files. It needs no project, and writes nothing."""
    with _plain_errors():
        from scenebench_assets.commands.compare import compare as compare_files

        options = {"n_trials": n_trials, "rate_unit": rate_unit, "paired": False if unpaired else None}
        compare_files(files, {name: value for name, value in options.items() if value is not None})


@app.command()
def run(
    folder: Folder,
    select: Annotated[
        str | None, typer.Option(help="Assets, in Dagster's selection syntax: '*TABLE', 'group:LANE'.")
    ] = None,
) -> None:
    """Build the tables, paper files and report. Exits 0 only if every expected check ran and no error check failed."""
    with _plain_errors():
        from scenebench_assets.commands.run import run as run_project

        if not run_project(folder, select):
            raise typer.Exit(1)


@app.command()
def status(folder: Folder, as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Say of each table whether it is current, stale or failed, and why. Exits 0 only if all are current."""
    with _plain_errors():
        from scenebench_assets.commands import status as command
        from scenebench_assets.config import load_project

        text, all_current = command.status(load_project(folder), as_json)
        typer.echo(text)
    raise typer.Exit(0 if all_current else 1)


@app.command()
def ui(folder: Folder, port: Annotated[int, typer.Option(min=1, max=65535)] = 3000) -> None:
    """Start the Dagster UI and the sensor, on this machine only."""
    with _plain_errors():
        from scenebench_assets.config import load_project
        from scenebench_assets.graph.ui import HOST, serve

        project = load_project(folder)
        typer.echo(f"Starting the UI at http://{HOST}:{port}/asset-groups and watching {folder}. Ctrl-C stops both.")
        serve(project, port)


@app.command()
def sql(
    folder: Folder,
    query: Annotated[str, typer.Argument(help="DuckDB SQL. Each table is a view: try 'show tables'.")],
    output: Annotated[Format, typer.Option("--format")] = Format.table,
) -> None:
    """Query the tables."""
    with _plain_errors():
        from scenebench_assets.commands import sql as command
        from scenebench_assets.config import load_project

        answer, stale = command.query(load_project(folder), query)
        typer.echo(command.render(answer, output))
    for name, reason in stale.items():
        typer.secho(
            f"Warning: {name} is out of date (stale): {reason}. `scenebench run` rebuilds it.", fg="yellow", err=True
        )
