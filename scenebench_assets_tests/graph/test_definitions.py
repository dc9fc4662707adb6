import dagster as dg

from scenebench_assets import api
from scenebench_assets.lanes import LANES
from scenebench_assets_tests.small_project import EXEC


def test_a_project_gets_only_its_lanes(small):
    small.write("scenebench.toml", EXEC)
    definitions = api.definitions(small.root)
    parents = {
        spec.key.to_user_string(): {dep.asset_key.to_user_string() for dep in spec.deps}
        for spec in definitions.resolve_all_asset_specs()
        if spec.group_name != "recipes"
    }
    assert parents == {
        "exec_scores": {"exec_scores_recipe"},
        "exec_summary": {"exec_scores", "exec_summary_recipe"},
        "exec_pairs": {"exec_scores", "exec_pairs_recipe"},
        "paper": {"exec_summary", "exec_pairs"},
        "report": {"exec_summary", "exec_pairs"},
    }


def test_every_table_is_described_and_checked():
    earlier = set()
    for table in (table for lane in LANES for table in lane.tables.values()):
        assert table.model.__doc__ and set(table.upstream) <= earlier and table.name not in earlier, table.name
        assert set(table.settings) <= set(table.lane.settings.model_fields), table.name
        earlier.add(table.name)
        assert all(column.description for column in table.model.to_schema().columns.values()), table.name
        assert table.checks[0].name == "schema"
    assert {"plans", "exec_summary", "visibility_labels", "audit_sample", "wm_rollouts"} <= earlier


def test_a_team_can_merge_the_definitions_and_the_ui_gets_its_metadata(small):
    small.write("scenebench.toml", EXEC)
    small.write("results.csv", "query_id,cell,success\nq1,![x](x.png),true\n")

    @dg.asset(deps=["exec_summary"])
    def leaderboard():
        return dg.MaterializeResult(metadata={"best": api.table(small.root, "exec_summary")["sr_c"].max().item()})

    merged = dg.Definitions.merge(
        api.definitions(small.root), dg.Definitions([leaderboard], executor=dg.in_process_executor)
    )
    result = merged.resolve_implicit_global_asset_job_def().execute_in_process()
    assert result.asset_materializations_for_node("leaderboard")[0].metadata["best"].value == 1.0
    shown = result.asset_materializations_for_node("exec_summary")[0].metadata
    assert shown["dagster/row_count"].value == 1
    assert r"\!\[x\]\(x\.png\)" in shown["preview"].value
    assert shown["provenance"].value["settings"]["results"] == "results.csv"


def test_a_teams_own_job_on_some_tables_answers_for_those_alone_and_leaves_the_outputs_current(small):
    small.write("results.csv", "nonsense\n1\n")
    assert not small.run().ok
    small.drop(seen=5)
    for selection in (["visibility"], ["visibility", "outputs"]):
        own = dg.Definitions(jobs=[dg.define_asset_job("own", dg.AssetSelection.groups(*selection))])
        assert (
            dg.Definitions.merge(api.definitions(small.root), own).resolve_job_def("own").execute_in_process().success
        )
        assert small.n_seen() == 5 and "STALE.txt" not in small.paper()


def test_where_dagster_hides_what_a_job_selects_its_tables_are_built_and_the_outputs_stay_marked(small, monkeypatch):
    small.run()
    small.drop(seen=5)
    monkeypatch.setattr(dg.AssetExecutionContext, "job_def", object())
    own = dg.Definitions(jobs=[dg.define_asset_job("own", dg.AssetSelection.groups("visibility"))])
    assert dg.Definitions.merge(api.definitions(small.root), own).resolve_job_def("own").execute_in_process().success
    assert small.n_seen() == 5 and "paper" in small.marked_behind()
