import json
import socket
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from scenebench_assets import api
from scenebench_assets.cli import app
from scenebench_assets_tests.small_project import EXEC, VISIBILITY


def invoke(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def test_run_ends_with_the_headline_and_exits_by_its_checks(small):
    small.write("scenebench.toml", EXEC)
    good = invoke("run", small.root)
    assert good.exit_code == 0
    assert "60.0%" in good.stdout and "0 failed" in good.stdout and "DEBUG" not in good.output

    small.write("results.csv", "query_id,cell,success\nq1,a,[red]maybe\n")
    bad = invoke("run", small.root)
    assert bad.exit_code == 1
    assert "FAILED  exec_scores.schema: results.csv, row 2: success is '[red]maybe'" in bad.stdout


@pytest.mark.parametrize("charset", ["ascii", "cp949", "latin-1"])
def test_output_keeps_its_letters_in_any_locale(small, charset):
    small.write("scenebench.toml", EXEC)
    small.write("results.csv", "query_id,cell,success\nq1,Zoë 김,true\n")
    for arguments in (["run"], ["sql", "select cell from exec_scores", "--format", "csv"]):
        arguments.insert(1, str(small.root))
        done = CliRunner(charset).invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code == 0 and "Zoë 김" in done.stdout_bytes.decode()


def test_sql_sees_current_tables_and_says_when_they_are_not(small):
    small.write("results.csv", "query_id,cell,success\n007,=cmd(),true\n")
    small.run()
    current = invoke("sql", small.root, "select query_id, cell, -1 as n from exec_scores", "--format", "csv")
    assert (current.stdout, current.stderr) == ("query_id,cell,n\n007,'=cmd(),-1\n", "")

    small.results(successes=1)
    stale = invoke("sql", small.root, "select n_planned from EXEC_SUMMARY", "--format", "json")
    assert json.loads(stale.stdout) == [{"n_planned": 1}]
    assert "exec_summary is out of date" in stale.stderr

    small.write("scenebench.toml", VISIBILITY)
    off = invoke("sql", small.root, "from exec_summary")
    assert off.exit_code == 2 and "Tables: tracked_pixels" in off.stderr


def test_sql_keeps_counts_whole_and_small_values_exact(small):
    query = "select sum(n) as total, 1.234567e-14 as p, list(n order by n) as ns from (values (1), (2)) counts(n)"
    shown = {name: invoke("sql", small.root, query, "--format", name).stdout for name in ("json", "csv", "table")}
    assert shown["json"] == '[{"total":3,"p":1.234567e-14,"ns":[1,2]}]\n'
    assert shown["csv"] == 'total,p,ns\n3,1.234567e-14,"1, 2"\n'
    assert shown["table"].split()[3:5] == ["3", "1.23457e-14"]
    assert invoke("sql", small.root, "").stdout == "No rows\n"


def test_the_api_names_the_files_behind_a_table_and_the_tables_that_exist(small):
    small.results(successes=1)
    small.run()
    assert list(api.table(small.root, "exec_summary").attrs["inputs"]) == ["results.csv"]
    with pytest.raises(api.InputError, match=r"no table exec_sumary.*exec_summary"):
        api.table(small.root, "exec_sumary")


@pytest.mark.parametrize("command", ["run", "ui"])
def test_a_folder_without_settings_is_a_plain_error(tmp_path, command):
    result = invoke(command, tmp_path)
    assert result.exit_code == 2 and "scenebench init" in result.stderr


def test_a_port_in_use_is_a_plain_error(small):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = invoke("ui", small.root, "--port", taken.getsockname()[1])
    assert result.exit_code == 2 and "--port" in result.stderr


def test_the_demo_overwrites_nothing(small):
    result = invoke("demo", small.root)
    assert result.exit_code == 2 and "empty folder" in result.stderr


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("cli", "pandas dagster"), ("api", "torch transformers matplotlib statsmodels scipy.stats skimage")],
)
def test_imports_stay_light(module, heavy):
    code = f"import sys, scenebench_assets.{module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not set(loaded) & set(heavy.split())
