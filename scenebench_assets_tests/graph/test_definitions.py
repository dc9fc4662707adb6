import dagster as dg

from scenebench_assets import api
from scenebench_assets.graph.catalog import TABLES
from scenebench_assets_tests.graph.small_project import EXEC


def test_a_project_gets_only_its_lanes(small):
    small.write("scenebench.toml", EXEC)
    definitions = api.definitions(small.root)
    graph = definitions.resolve_asset_graph()
    parents = {
        key.path[0]: {parent.path[0] for parent in graph.get(key).parent_keys} for key in graph.get_all_asset_keys()
    }
    assert parents == {
        "exec_scores": set(),
        "exec_summary": {"exec_scores"},
        "exec_pairs": {"exec_scores"},
        "paper": {"exec_summary", "exec_pairs"},
        "report": {"exec_summary", "exec_pairs"},
    }
    assert not definitions.sensors


def test_every_table_is_described_and_checked():
    assert {"plans", "exec_summary", "visibility_labels", "audit_sample", "wm_rollouts"} <= set(TABLES)
    for table in TABLES.values():
        assert table.model.__doc__ and set(table.upstream) <= set(TABLES), table.name
        assert all(column.description for column in table.model.to_schema().columns.values()), table.name
        assert table.checks[0].name == "schema"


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


def test_the_label_job_launched_whole_does_not_answer_for_another_lanes_checks(small):
    small.write("results.csv", "nonsense\n1\n")
    assert not small.run().ok
    small.drop(seen=5)
    assert api.definitions(small.root).resolve_job_def("rebuild_from_labels").execute_in_process().success
    assert small.n_seen() == 5
