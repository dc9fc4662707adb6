import os
import shutil

import pytest

from scenebench_assets.core.digests import digest, file_digest
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.world_model.backends import model_of
from scenebench_assets.world_model.model_files import own_modules, weight_files
from scenebench_assets.world_model.regrounding import predicted_frames
from scenebench_assets.world_model.study import rows
from scenebench_assets_tests.world_model.studies import rolled_out, study, table, write_episodes, write_project

BACKEND = {"kind": "python", "function": "painter:predict"}
PAINTER = """
from brushes.mixing import COLOUR

def predict(frame, actions):
    return [frame * 0 + COLOUR] * len(actions)
"""
MIXING = """
from pathlib import Path
from .tint import TINT

COLOUR = int((Path(__file__).parents[1] / "weights/last.pt").read_text()) + TINT
"""


@pytest.fixture
def project(tmp_path):
    write_episodes(tmp_path, length=3)
    sources = {"painter.py": PAINTER, "brushes/__init__.py": "", "brushes/mixing.py": MIXING}
    for name, text in (sources | {"brushes/tint.py": "TINT = 1", "weights/last.pt": "10"}).items():
        write(tmp_path / name, text)
    return tmp_path


def painting(root, **backend):
    return study(root, steps=2, n=[1], backend=BACKEND | backend)


def colour(root, **backend):
    painted = painting(root, **backend)
    return next(predicted_frames(painted, rows(rolled_out(painted)[1])[0]))[0, 0, 0]


def identity(root, **backend):
    with model_of(painting(root, **backend)) as model:
        return model.identity


def test_new_weights_or_an_edited_import_give_new_chunks_even_in_one_process(project):
    assert colour(project) == 11
    write(project / "weights/last.pt", "20")
    assert colour(project) == 21
    write(project / "brushes/tint.py", "TINT = 2")
    assert colour(project) == 22


def test_stored_chunks_are_found_while_the_content_is_the_same(project):
    plain = digest("painter:predict", file_digest(project / "painter.py"), "")
    (project / "out/cache/wm_chunks").mkdir(parents=True)
    assert identity(project) == plain
    write(project / "weights/last.pt", "20")
    assert identity(project) != plain
    os.utime(write(project / "weights/last.pt", "10"), (0, 0))
    write(project / "weights/other.pt", "30"), write(project / "unrelated.py", "")
    assert identity(project) == plain


def test_a_lost_record_never_lets_old_chunks_pass_for_those_of_new_weights(project):
    assert colour(project) == 11
    write(project / "weights/last.pt", "20")
    shutil.rmtree(project / "out/cache/wm_adopted")
    assert colour(project) == 21


def test_a_checkpoint_that_the_code_does_not_spell_can_be_named(project):
    write(project / "elsewhere/shard", "1")
    before = identity(project, checkpoint="elsewhere")
    write(project / "elsewhere/shard", "2")
    assert identity(project, checkpoint="elsewhere") != before
    with pytest.raises(InputError, match="names no file"):
        identity(project, checkpoint="nowhere")


def test_a_hugging_face_folder_counts_and_outputs_and_libraries_do_not(project):
    for name in ("hub/config.json", "hub/model.safetensors", "runs/step_1.pt", "log.txt", "config.json"):
        write(project / name, "")
    write(project / "painter.py", f"import numpy\nNAMES = 'hub', 'runs', 'log.txt', '.', '', '\\0', '{'x' * 5000}'")
    backend = painting(project).settings.backend
    assert list(own_modules(backend)) == ["painter"] and weight_files(backend) == [project / "hub/model.safetensors"]


def test_a_run_notices_new_weights(project, run_project):
    write_project(project, steps=2, n=[1], backend=BACKEND)
    rollouts = []
    for weights in ("10", "20"):
        write(project / "weights/last.pt", weights)
        assert run_project(project, "wm_rollouts").ok
        rollouts += table(project, "wm_rollouts")["rollout"].tolist()
    assert len(set(rollouts)) == 2
