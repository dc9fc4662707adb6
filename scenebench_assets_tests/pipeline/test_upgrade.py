"""Tables that another release built may hold wrong numbers, and may lack today's columns."""

import json

import pyarrow.parquet as pq
import pytest

from scenebench_assets import api


@pytest.fixture
def older(small):
    small.run()
    for path in (small.out / "tables").glob("*.parquet"):
        table = pq.read_table(path, partitioning=None)
        record = json.loads(table.schema.metadata[b"scenebench"]) | {"code": "older", "facts": {}, "names": []}
        pq.write_table(table.select([0]).replace_schema_metadata({"scenebench": json.dumps(record)}), path)
    return small


def test_they_are_out_of_date_and_a_selection_builds_again_those_that_it_needs(older):
    with pytest.warns(UserWarning, match="another release"):
        api.table(older.root, "exec_summary")
    result = older.run("exec_summary")
    assert result.ok and older.table("exec_summary")["sr_c"].iloc[0] == 0.6
    assert "another release" in result.outputs.tables.stale["visibility_ablation"]


def test_one_that_cannot_be_built_again_is_named_and_not_cited(older):
    older.write("results.csv", "query_id,cell,success\nq1,a,maybe\n")
    result = older.run()
    assert not result.ok and "results.csv, row 2" in result.failed[0].message
    paper = older.paper()
    assert b"exec_summary" in paper["STALE.txt"] and "exec_summary.tex" not in paper
    assert "visibility_ablation.tex" in paper
