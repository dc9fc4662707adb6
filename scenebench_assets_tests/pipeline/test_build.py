import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from scenebench_assets import api
from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.execution.tables import lane as execution
from scenebench_assets_tests.small_project import EXEC, VISIBILITY, SmallProject


def rewritten(before, after):
    return {name for name in after if after[name] != before.get(name)}


def test_only_what_changed_is_built_again(small):
    assert small.run().ok
    first, paper = small.versions(), small.paper()
    assert small.run().ok
    assert (small.versions(), small.paper()) == (first, paper)

    small.results(successes=4)
    small.run()
    assert rewritten(first, small.versions()) == {"exec_scores", "exec_summary", "exec_pairs"}
    assert api.table(small.root, "exec_summary")["sr_c"].tolist() == [0.8]

    small.pixels(7, 999)
    small.run()
    assert small.n_seen() == 5


def test_the_same_inputs_give_the_same_paper_bytes_anywhere(small, tmp_path):
    other = SmallProject(tmp_path / "elsewhere")
    other.drop(seen=2)
    other.run()
    other.drop(seen=6)
    small.drop(seen=6)
    assert small.run().ok and other.run().ok
    assert small.paper() == other.paper()


def test_invalid_labels_leave_the_last_good_tables_marked_stale(small):
    small.drop(seen=2)
    small.run()
    good = small.paper()
    small.drop(text="query_id,seen\nq0,yes\nq1,perhaps\n")
    small.results(successes=1)
    result = small.run()

    assert not result.ok
    failed = {(record.asset, record.check): record.message for record in result.failed}
    assert failed["visibility_labels", "schema"].startswith("labels/visibility/official.csv, row 3")
    assert failed["visibility_ablation", "schema"].startswith("not run")
    assert small.n_seen() == 2
    assert small.paper()["visibility_ablation.tex"] == good["visibility_ablation.tex"]
    assert b"visibility_ablation" in small.paper()["STALE.txt"]
    assert "perhaps" in (small.out / "report/index.html").read_text()
    assert "1 error check failed.</a> <a" in (small.out / "report/index.html").read_text()
    assert small.paper()["exec_summary.tex"] != good["exec_summary.tex"], "the other lane goes on"
    with pytest.warns(UserWarning, match="out of date"):
        api.table(small.root, "visibility_ablation")

    small.drop(seen=2)
    small.results(successes=3)
    assert small.run().ok
    assert small.paper() == good


def test_a_removed_input_and_a_lane_turned_off_leave_nothing_passing_for_current(small):
    small.run()
    (small.root / "results.csv").unlink()
    assert set(small.run("group:visibility").outputs.tables.stale) == {"exec_scores", "exec_summary", "exec_pairs"}
    assert not small.run("exec_summary").ok

    small.write("scenebench.toml", VISIBILITY)
    assert small.run().ok
    assert not [name for name in [*small.versions(), *small.paper()] if name.startswith(("exec", "STALE"))]
    assert "exec_summary" not in (small.out / "report/index.html").read_text()


@pytest.mark.parametrize("ending", [ZeroDivisionError, KeyboardInterrupt])
def test_outputs_that_were_not_rewritten_do_not_pass_for_current(small, monkeypatch, ending):
    def fail(*given):
        raise ending

    small.write("scenebench.toml", EXEC)
    small.run()
    small.results(successes=5)
    with monkeypatch.context() as patched, pytest.raises(api.InputError, match="did not finish"):
        patched.setattr("scenebench_assets.report.outputs.sections", fail)
        small.run()
    assert b"did not finish" in small.paper()["STALE.txt"]
    assert small.marked_behind() == {"paper", "report", "checks.json", "checks.xml"}
    assert "60.0%" in (small.out / "report/index.html").read_text()
    assert small.run().ok and not small.marked_behind()


def test_settings_that_cannot_be_read_mark_the_outputs(small):
    small.run("group:exec")
    assert "Not built yet, and so not shown:</strong> tracked_pixels" in (small.out / "report/index.html").read_text()
    small.write("scenebench.toml", EXEC + "paierd = true\n")
    with pytest.raises(api.InputError, match="paierd"):
        small.run()
    assert small.marked_behind() == {"paper", "report", "checks.json", "checks.xml"}

    small.write("scenebench.toml", EXEC.replace("results.csv", "runs/*.csv"))
    assert small.run().failed[0].message == "runs/*.csv: `results` matches no file: `runs/` matches nothing"
    assert not small.marked_behind() and not (small.out / "replaced").exists()


def test_a_damaged_table_is_built_again(small):
    small.write("scenebench.toml", EXEC)
    small.run()
    path = small.out / "tables/exec_scores.parquet"
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    assert small.run().ok
    assert path.read_bytes() == whole


def test_select_builds_what_a_table_needs_and_no_more(small):
    assert small.run("exec_summary").ok
    assert set(small.versions()) == {"exec_scores", "exec_summary"}
    with pytest.raises(api.InputError, match=r"names no asset.*exec_summary"):
        small.run("exec_sumary")


@pytest.fixture
def summary_that(small, monkeypatch):
    """Runs once for real, then with `change` applied to what exec_summary builds."""

    def run(change, checks=()):
        small.write("scenebench.toml", EXEC)
        small.run()
        small.results(successes=5)
        real = execution.tables["exec_summary"]
        changed = replace(real, build=lambda *given, **tables: change(real.build(*given, **tables)))
        monkeypatch.setitem(real.lane.tables, "exec_summary", replace(changed, checks=[*real.checks, *checks]))
        return small.run(), small.table("exec_summary")["n_success"].item()

    return run


def test_a_table_that_breaks_its_schema_is_never_published(summary_that):
    result, successes = summary_that(lambda built: replace(built, frame=built.frame.assign(sr_c=1.5)))
    assert (result.ok, successes) == (False, 3)
    assert "sr_c = 1.5" in result.failed[0].message.replace("np.float64(", "")
    assert "1\\.5" in result.failed[0].failing_rows


@pytest.mark.parametrize(("level", "ok", "successes"), [("block", False, 3), ("error", False, 5), ("warn", True, 5)])
def test_a_checks_level_decides_the_table_and_the_run(small, summary_that, level, ok, successes):
    check = Check("planted", level, "Fails.")
    result, found = summary_that(
        lambda built: replace(built, outcomes=[*built.outcomes, check.failed("a\0<b>")]), [check]
    )
    assert (result.ok, found) == (ok, successes)
    entry = {"asset": "exec_summary", "check": "planted", "severity": check.severity, "passed": False}
    assert entry | {"message": "a\0<b>"} in json.loads((small.out / "checks.json").read_text())
    assert len(ElementTree.parse(small.out / "checks.xml").findall(".//failure")) == (not ok)


def test_a_check_that_never_reports_fails_the_run(summary_that):
    result, _ = summary_that(lambda built: TableResult(built.frame, facts=built.facts))
    assert not result.ok
    assert {record.message for record in result.failed} == {"this check did not run"}


def test_a_fault_of_ours_fails_the_check_too(summary_that):
    result, successes = summary_that(lambda built: 1 / 0)
    assert (result.ok, successes) == (False, 3)
    assert "unexpected ZeroDivisionError" in result.failed[0].message
