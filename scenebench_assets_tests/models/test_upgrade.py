"""A synthetic project that release 0.3.0 ran, with a Python model, the control and both judges.

The archive holds its inputs, its cached chunks and replies, and the three tables that were made of them.
"""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from scenebench_assets.core.files import write
from scenebench_assets_tests.models.judge_double import JudgeDouble
from scenebench_assets_tests.world_model.studies import table, write_untrained_alexnet

pytestmark = pytest.mark.slow
JUDGED = "wm_episodes,wm_rollouts,wm_judged,audit_sample,audit_episodes,audit_windows,audit_screening"


@pytest.fixture
def root(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("run_by_0.3.0.zip"), project := tmp_path / "project")
    write_untrained_alexnet(tmp_path / "alexnet.safetensors")
    return project


@pytest.fixture
def judge(root):
    """At another address than those that gave the replies."""
    with JudgeDouble(lambda _: "") as double:
        edit(root, r'url = "[^"]+"', f'url = "{double.url}"')
        yield double


def edit(root, pattern, text):
    write(root / "scenebench.toml", re.sub(pattern, text, (root / "scenebench.toml").read_text()))


def answers(root):
    columns = {"wm_rollouts": "rollout", "wm_judged": "verdict", "audit_screening": "category"}
    return [table(root, name)[column].tolist() for name, column in columns.items()]


def n_calls(root):
    return len((root / "calls.log").read_text())


def test_its_chunks_and_replies_are_used_and_the_model_is_called_once(root, judge, run_project):
    before = answers(root)
    edit(root, 'model = "double"', 'model = "double", on_new_url = "keep"')
    assert run_project(root, f"{JUDGED},wm_frame_metrics,wm_control").ok
    assert (answers(root), n_calls(root), judge.asked) == (before, 1, [])
    assert table(root, "wm_control")["lpips_swapped"].notna().all()


def test_its_replies_do_not_pass_for_another_servers_nor_its_chunks_for_other_weights(root, judge, run_project):
    before = table(root, "wm_rollouts")["rollout"]
    save_file({"w": np.array(30)}, root / "w.safetensors")
    stopped = {record.asset for record in run_project(root, JUDGED).failed if "on_new_url" in record.message}
    assert stopped == {"wm_judged", "audit_screening"} and not judge.asked
    assert (table(root, "wm_rollouts")["rollout"] != before).all()
