import re

import pandas as pd

from scenebench_assets.commands.sql import query
from scenebench_assets.config import load_project
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.published import published
from scenebench_assets.report.outputs import sections
from scenebench_assets.visibility import demo as visibility

DROP = 'key:"visibility_labels"+'


def test_changes_are_told_against_the_previous_label_set_and_never_reach_the_paper(tmp_path, run_project):
    toml = re.sub(r"(?m)^videos.*$", "", visibility.write(tmp_path))
    (tmp_path / "scenebench.toml").write_text(toml)
    first = pd.read_csv(tmp_path / "example_labels/visibility/official.csv")
    second = first.assign(seen=first["seen"].replace({"yes": "no", "no": "yes"}))
    labels = tmp_path / "labels/visibility/people.csv"
    labels.parent.mkdir(parents=True, exist_ok=True)

    def run(dropped, select=DROP):
        dropped.to_csv(labels, index=False)
        assert run_project(tmp_path, select).ok
        (section,) = sections(project := load_project(tmp_path), published(Freshness(project)))
        paper = {path.name: path.read_bytes() for path in (tmp_path / "out/paper").iterdir()}
        return section.review, {block.name: block.frame for block in section.review.blocks}, paper

    review, _, paper_a = run(first, None)
    assert not review.changes

    _, blocks, paper_b = run(second)
    forth = blocks["visibility_changes"]
    assert paper_b["visibility_ablation.tex"] != paper_a["visibility_ablation.tex"]
    assert "sign" in set(forth["flip"])
    kinds = forth["flip"].ne("").map({True: 0, False: 2}) - forth["table"].eq("numbers.tex")
    assert kinds.is_monotonic_increasing and kinds.nunique() == 3
    in_sql, stale = query(load_project(tmp_path), "select * from visibility_changes")
    assert in_sql.to_numpy().tolist() == forth.to_numpy().tolist() and not stale
    assert run(second)[1]["visibility_changes"].equals(forth)

    review, blocks, paper_again = run(first)
    back = blocks["visibility_changes"]
    assert paper_again == paper_a
    assert sorted(zip(back["before"], back["after"], strict=True)) == sorted(
        zip(forth["after"], forth["before"], strict=True)
    )
    assert "Other inputs" not in review.changes[0]
    kept = [pd.read_parquet(path) for path in tmp_path.glob("out/history/visibility/*/visibility_labels.parquet")]
    assert sorted(table["seen"].sum() for table in kept) == sorted(
        (given["seen"] == "yes").sum() for given in (first, second)
    )

    (tmp_path / "scenebench.toml").write_text(re.sub(r"(?m)^threshold_px = \d+", "threshold_px = 70", toml))
    review, blocks, _ = run(pd.concat([first, first.head(1).assign(query_id="gone")]), None)
    assert "Other inputs, settings or scenebench itself changed too" in review.changes[0]
    assert blocks["visibility_unused"][["query_id", "file"]].to_numpy().tolist() == [["gone", "people.csv"]]
