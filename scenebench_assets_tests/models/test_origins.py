"""A new `url` under an old model name. Only the judge of the last test is ever called."""

import shutil

import pandas as pd
import pytest

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.store import Provenance, Store
from scenebench_assets.models.judge import JudgeSettings
from scenebench_assets.models.origins import origin
from scenebench_assets.world_model.schemas import WmJudged
from scenebench_assets_tests.models.judge_double import JudgeDouble
from scenebench_assets_tests.world_model.small_models import slides
from scenebench_assets_tests.world_model.studies import (
    python,
    table,
    write_episodes,
    write_project,
    write_untrained_alexnet,
)


def address(server):
    return f"http://127.0.0.1/{server}"


def answer(root, server, model="vlm", works=True, **settings):
    """Whose answer is used. A server answers with its own name."""
    judge, answers = JudgeSettings(url=address(server), model=model, **settings), Cache(root / "answers")
    found = origin(judge, "world_model.judge", Cache(root / "servers"), answers, root, "wm_judged")
    if works and found.cache(answers).get_json(model) is None:
        found.cache(answers).put_json(model, server)
        found.record()
    return found.cache(answers).get_json(model)


def test_a_new_address_stops_until_its_answers_are_kept_or_asked_for(tmp_path):
    assert answer(tmp_path, "a") == answer(tmp_path, "a/") == "a"
    for _ in range(2):
        with pytest.raises(InputError, match=r'on_new_url = "keep".*on_new_url = "ask_again"'):
            answer(tmp_path, "b")
    assert answer(tmp_path, "b", on_new_url="keep") == answer(tmp_path, "b") == "a"
    assert answer(tmp_path, "b", on_new_url="ask_again") == answer(tmp_path, "b") == "b"
    assert answer(tmp_path, "c", on_new_url="keep") == "b"
    assert answer(tmp_path, "a") == answer(tmp_path, "a", on_new_url="ask_again") == "a"
    assert answer(tmp_path, "d", model="another") == "d"


def test_an_address_that_never_answered_is_forgotten(tmp_path):
    assert answer(tmp_path, "mistyped", works=False) is None
    assert answer(tmp_path, "a") == "a"
    assert answer(tmp_path, "b", works=False, on_new_url="ask_again") is None
    assert answer(tmp_path, "b", on_new_url="keep") == "a"


@pytest.mark.parametrize("has_table", [True, False])
def test_answers_stored_without_their_server_are_of_the_one_that_their_table_names(tmp_path, has_table):
    Cache(tmp_path / "answers").put_json("vlm", "a")
    if has_table:
        settings = {"judge": {"url": address("a"), "model": "vlm"}}
        then = Provenance(
            lane="world_model", code="", settings=settings, inputs={}, upstream={}, facts={}, files=[], reusable=True
        )
        empty = pd.DataFrame(columns=list(WmJudged.to_schema().columns))
        Store(tmp_path / "out/tables").publish(WmJudged, empty, then)
        with pytest.raises(InputError, match="on_new_url"):
            answer(tmp_path, "b")
        shutil.rmtree(tmp_path / "out")
    assert answer(tmp_path, "a") == "a"
    with pytest.raises(InputError, match="on_new_url"):
        answer(tmp_path, "b")


@pytest.mark.slow
def test_a_run_stops_at_a_new_judge_and_its_report_names_the_setting_and_no_address(tmp_path, run_project):
    alexnet = write_untrained_alexnet(tmp_path / "alexnet.safetensors")

    def run(double, **judge):
        settings = {"steps": 2, "n": [1], "backend": python(slides), "lpips_weights": alexnet}
        return run_project(write_project(tmp_path, judge=double.settings(**judge), **settings))

    write_episodes(tmp_path, length=3)
    with (
        JudgeDouble(lambda _: {"reason": "", "verdict": "match"}) as first,
        JudgeDouble(lambda _: {"reason": "", "verdict": "object_lost"}) as second,
    ):
        assert run(first).ok
        assert not run(second).ok and not second.asked
        report = (tmp_path / "out/report/index.html").read_text()
        assert "on_new_url" in report and "127.0.0.1" not in report
        assert run(second, on_new_url="ask_again").ok
    assert table(tmp_path, "wm_verdicts")["verdict"].item() == "object_lost"
    assert len(first.asked) == len(second.asked) == 1
