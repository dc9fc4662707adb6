import re
from pathlib import Path

import scenebench_assets
from scenebench_assets.commands.status import status
from scenebench_assets.config import load_project
from scenebench_assets.graph.definitions import build_definitions
from scenebench_assets.graph.run import materialize
from scenebench_assets.lanes import LANES
from scenebench_assets_tests.small_project import EXEC
from scenebench_assets_tests.toy_lane.tables import lane as toy


def test_a_fifth_lane_gets_its_assets_checks_status_and_section(small):
    small.write("scenebench.toml", EXEC + '[toy]\nnotes = "notes.txt"\n')
    small.write("notes.txt", "oh drat")
    project = load_project(small.root, [*LANES, toy])
    specs = {spec.key.to_user_string(): spec for spec in build_definitions(project).resolve_all_asset_specs()}
    assert specs["toy_words"].group_name == "toy"

    result = materialize(project)
    assert result.ok and ("toy_words", "polite") in {(record.asset, record.check) for record in result.failed}
    assert "The notes have 2 words." in (small.out / "report/index.html").read_text()
    assert rb"\sbToyNWords}{2}" in small.paper()["numbers.tex"] and "toy_words.tex" in small.paper()
    small.write("notes.txt", "oh dear")
    assert re.search("toy_words +stale +notes.txt has changed", status(project, as_json=False)[0])


def test_no_code_names_a_lane_outside_its_folder_and_the_list():
    top, folders = Path(scenebench_assets.__file__).parent, [lane.package.rpartition(".")[2] for lane in LANES]
    names = "|".join({*folders, *(lane.name for lane in LANES)})
    shared = [path for path in top.rglob("*.py") if path.relative_to(top).parts[0] not in (*folders, "lanes.py")]
    pattern = re.compile(rf"""["']({names})["'./]|scenebench_assets\.({names})\b""")
    assert shared and not [path for path in shared if pattern.search(path.read_text())]
