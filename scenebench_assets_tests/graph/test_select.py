import pytest

from scenebench_assets import api
from scenebench_assets_tests.small_project import EXEC
from scenebench_assets_tests.test_commands import invoke

BAD = "query_id,cell,success\nq1,a,maybe\n"


@pytest.mark.parametrize("selection", ["report", "paper,report", "exec_summary", "group:exec"])
def test_a_selection_fails_with_whatever_it_rests_on(small, selection):
    small.write("scenebench.toml", EXEC)
    small.run()
    small.write("results.csv", BAD)
    assert not small.run(selection).ok, "stale"
    small.run()
    failed = invoke("run", small.root, "--select", selection)
    assert failed.exit_code == 1 and "FAILED  exec_scores.schema" in failed.stdout


def test_a_fault_outside_the_selection_is_named_and_fails_nothing(small):
    small.write("results.csv", BAD)
    small.run()
    done = invoke("run", small.root, "--select", "group:visibility")
    assert done.exit_code == 0 and "FAILED" not in done.stdout
    assert "Outside the selection" in done.stdout and "exec_scores.schema" in done.stdout


def test_the_paper_alone_builds_its_tables_and_a_table_with_all_below_it_builds_no_other_lane(small):
    assert small.run("exec_scores*").ok
    assert "tracked_pixels" not in small.versions()
    assert small.run("paper").ok
    assert {"exec_summary.tex", "visibility_ablation.tex"} <= set(small.paper())


@pytest.mark.parametrize(
    "selection",
    ["group:exec,group:visiblity", "group:exec or group:visiblity", "not group:visiblity", "exec_summary,", "papr"],
)
def test_a_slip_among_good_selections_is_an_error(small, selection):
    with pytest.raises(api.InputError, match=r"names no asset.*groups are: group:exec, "):
        small.run(selection)


@pytest.mark.parametrize("selection", ['key:"exec_s*" and not key:exec_summary', "group:exec and +key:exec_scores"])
def test_selections_of_several_terms(small, selection):
    assert small.run(selection).ok
    assert set(small.versions()) == {"exec_scores"}
