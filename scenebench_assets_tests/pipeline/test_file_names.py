"""Names in another encoding, as a ZIP file made on Korean Windows leaves them."""

import os
import re

import pytest

from scenebench_assets import api
from scenebench_assets_tests.small_project import SmallProject

NAME = os.fsdecode("라벨".encode("cp949"))


def refusal(project, table):
    return next(record.message for record in project.run().failed if (record.asset, record.check) == (table, "schema"))


def test_a_project_folder(tmp_path):
    with pytest.raises(api.InputError, match="not UTF-8"):
        SmallProject(tmp_path / NAME).run()


@pytest.mark.parametrize("name", [f"{NAME}.csv", f"{NAME}/a.csv"], ids=["file", "folder"])
def test_labels_are_refused_until_they_are_renamed(small, name):
    path = small.write(f"labels/visibility/{name}", small.label_text(seen=6))
    assert re.fullmatch(r"labels/visibility/.*csv: .* not UTF-8\. Rename it", refusal(small, "visibility_labels"))
    path.rename(small.root / "labels/visibility/라벨.csv")
    assert small.run().ok and small.n_seen() == 6


def test_results(small):
    small.write("scenebench.toml", '[exec]\nresults = "runs"\n')
    small.write(f"runs/{NAME}/results.jsonl", '{"query_id": "q0", "success": true}')
    assert "not UTF-8. Rename it" in refusal(small, "exec_scores")


def test_a_file_that_is_not_read_does_no_harm(small):
    small.drop(seen=6)
    small.write(f"labels/visibility/{NAME}.md", "A note.")
    assert small.run().ok and small.n_seen() == 6
