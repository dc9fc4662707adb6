from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.paths import expand, file_stem, fill


def test_globs_and_templates_work_inside_a_folder_with_brackets(tmp_path):
    root = tmp_path / "runs [final]"
    for name in ("b/traj.h5", "a/traj.h5", "a/.traj.h5", "a/notes.txt"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    assert expand(root / "{episode_id}/traj.h5") == expand(root / "*/*.h5") == [root / "a/traj.h5", root / "b/traj.h5"]
    assert len(expand(root)) == 3
    assert expand(root / "absent/*.h5") == []


@pytest.mark.parametrize("episode_id", ["..", "../x", "a/../../x", "/etc", "a\\..\\x", "", "a\0"])
def test_an_id_cannot_leave_its_folder(episode_id):
    with pytest.raises(InputError, match="would leave its folder"):
        fill("episodes/{episode_id}/traj.h5", episode_id=episode_id)


def test_an_id_is_not_a_template_itself():
    assert fill("{episode_id}_{n:02d}.mp4", episode_id="task/{n}", n=4) == Path("task/{n}_04.mp4")


@given(st.text(), st.text())
def test_file_stems_are_one_visible_part_and_never_collide(first, second):
    stem = file_stem(first)
    assert Path(stem).name == stem and not stem.startswith(".") and len(stem.encode()) <= 120
    assert (stem == file_stem(second)) == (first == second)
