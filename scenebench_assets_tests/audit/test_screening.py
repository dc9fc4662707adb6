import re

import pandas as pd
import pytest

from scenebench_assets.audit.labels import CATEGORIES
from scenebench_assets.audit.screening.question import Assessment, offsets
from scenebench_assets.audit.screening.schemas import AuditScreening
from scenebench_assets.audit.screening.screen import import_screening, screen_windows
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.schema import validated
from scenebench_assets.core.work import Progress, WorkContext
from scenebench_assets.models.judge import JudgeSettings
from scenebench_assets_tests.audit.screening_inputs import HORIZON, failed, repeated, sample_of, windows_of
from scenebench_assets_tests.models.judge_double import JudgeDouble, Raw


def reply(category="no_issue", **others):
    return {
        "reason": "As the frames show.",
        "frames": [10],
        "only_goal_unfinished": False,
        "category": category,
    } | others


def by_text(asked):
    current = int(re.search(r"Frame (\d+) \(current", asked.text)[1])
    return reply("atomic_suspect" if "wrong thing" in asked.text else "no_issue", frames=[current])


class Said(Progress):
    def say(self, message):
        self.last = message


@pytest.fixture
def study(tmp_path):
    class Study:
        sample = sample_of({"kitchen": 4}).assign(is_recheck=[True, False, False, False])
        windows = windows_of(sample, tmp_path, ["lift the cup", "lift the wrong thing", "lift the pan", "컵을 든다"])
        work = WorkContext(tmp_path / "cache", progress=Said())

        def screen(self, double, **settings):
            judge = JudgeSettings(**double.settings(**settings))
            self.built = screen_windows(self.sample, self.windows, judge, HORIZON, tmp_path, self.work)
            return validated(AuditScreening, self.built.frame)

    return Study()


def test_the_judge_chooses_among_the_labels_that_people_do():
    assert tuple(Assessment.model_json_schema()["properties"]["category"]["enum"]) == CATEGORIES


@pytest.mark.parametrize("horizon", [1, 5, 16, 30, 32, 50])
def test_the_frames_of_the_recheck_serve_the_first_pass(horizon):
    assert set(offsets(horizon, "first")) <= set(offsets(horizon, "recheck"))
    assert offsets(horizon, "first")[-1] == horizon


def test_passes_see_the_right_frames_and_the_recheck_is_blind(study):
    with JudgeDouble(by_text) as double:
        table = study.screen(double)
    assert table["category"].tolist() == ["no_issue", "atomic_suspect", "no_issue", "no_issue"]
    assert table["recheck_category"].notna().tolist() == [True, True, False, False]
    assert [len(raw) for raw in table["raw_replies"]] == [2, 2, 1, 1]
    assert not failed(study.built) and study.built.reusable
    first, recheck = (asked for asked in double.asked if "wrong thing" in asked.text)
    for asked, step in ((first, 4), (recheck, 2)):
        numbers = [2, 6, 10, *range(10 + step, 43, step)]
        assert [int(number) for number in re.findall(r"Frame (\d+) ", asked.text)] == numbers
        assert [round(image.mean() / 4) for image in asked.images] == numbers
    assert (len(first.images), len(recheck.images)) == (3 + 8, 3 + 16)
    assert re.sub(r"Frame .*\n", "", first.text) == re.sub(r"Frame .*\n", "", recheck.text)
    assert any("컵을 든다" in asked.text for asked in double.asked)


def test_the_recheck_has_the_last_word(study):
    with JudgeDouble(lambda asked: reply("atomic_suspect" if len(asked.images) == 11 else "no_issue")) as double:
        table = study.screen(double)
    assert set(table["first_category"]) == {"atomic_suspect"} and set(table["category"]) == {"no_issue"}


def test_an_unfinished_goal_is_no_contradiction(study):
    with JudgeDouble(lambda _: reply("atomic_suspect", only_goal_unfinished=True)) as double:
        assert set(study.screen(double)["category"]) == {"needs_longer_evidence"}


@pytest.mark.parametrize(("frames", "said"), [([10, 11], "frame 11, which was not shown"), ([], "cites no frame")])
def test_a_reply_with_a_false_citation_is_no_label(study, frames, said):
    with JudgeDouble(
        lambda asked: reply("atomic_suspect", frames=frames) if "pan" in asked.text else reply()
    ) as double:
        row = study.screen(double).iloc[2]
    assert row["status"] == "unjudged" and pd.isna(row["category"]) and said in row["error"]
    assert len(row["raw_replies"]) == 3
    assert failed(study.built) == ["all_judged"] and not study.built.reusable


def test_a_run_says_what_it_will_ask_and_resumes_where_the_server_died(study):
    with JudgeDouble(lambda asked: by_text(asked) if len(double.asked) == 1 else Raw(0)) as double:
        table = study.screen(double, concurrency=1, retries=1)
    assert "5 requests to double: 4 first passes and 1 rechecks" in study.work.progress.last
    assert table["status"].tolist() == ["judged", "unjudged", "unjudged", "unjudged"]
    assert failed(study.built) == ["model_answered", "all_judged"]
    with JudgeDouble(by_text, double.port) as double:
        resumed = study.screen(double)
        assert "4 requests" in study.work.progress.last and len(double.asked) == 5
        pd.testing.assert_frame_equal(study.screen(double), resumed)
        assert "make 0 requests" in study.work.progress.last and len(double.asked) == 5
        study.windows.loc[2, "l1"] = "lift the pot"
        study.screen(double)
        assert len(double.asked) == 6
    assert set(resumed["status"]) == {"judged"}


def test_another_judge_is_asked_only_once_the_settings_say_so(study):
    with JudgeDouble(by_text) as first, JudgeDouble(lambda _: reply("no_issue")) as second:
        theirs = study.screen(first)
        with pytest.raises(InputError, match=r"\[audit.judge\] `url` .* `on_new_url"):
            study.screen(second)
        assert study.screen(second, on_new_url="keep").equals(theirs) and not second.asked
        assert set(study.screen(second, on_new_url="ask_again")["category"]) == {"no_issue"}
        assert study.screen(first).equals(theirs)
    assert (len(first.asked), len(second.asked)) == (6, 5)


def test_batches_after_the_server_went_down_are_unjudged(study, tmp_path):
    many = repeated(study.sample, 170), repeated(study.windows, 170)
    with JudgeDouble(lambda _: Raw(503)) as double:
        judge = JudgeSettings(**double.settings(retries=0, concurrency=1))
        table = screen_windows(*many, judge, HORIZON, tmp_path, study.work).frame
    last_video = table.query("episode_index == 3")
    assert len(double.asked) == 3 and set(last_video["error"]) == {"not sent, as the server is down"}


def test_a_changed_video_is_judged_again_and_a_touched_one_is_not(study, tmp_path):
    with JudgeDouble(by_text) as double:
        study.screen(double)
        (tmp_path / "kitchen_2.mp4").touch()
        windows_of(study.sample[3:], tmp_path, "", lambda *_: double.asked[0].images[0])
        study.screen(double)
    assert len(double.asked) == 6 + 1


def test_windows_without_frames_are_counted_and_not_asked_about(study, tmp_path):
    (tmp_path / "kitchen_0.mp4").write_bytes(b"not a video")
    study.windows.loc[2, "video"] = None
    with JudgeDouble(by_text) as double:
        table = study.screen(double)
    assert table["status"].tolist() == ["unjudged", "judged", "unjudged", "judged"]
    assert table["error"][0].startswith("no frames") and str(tmp_path) not in table["error"][0]
    assert study.built.reusable and len(double.asked) == 3


def test_a_screening_file_is_matched_by_window_and_a_blank_is_unjudged():
    sample = sample_of({"007": 3})
    given = pd.DataFrame(
        {"Source": "007", "Episode Index": [1, 0, 9], "start_frame": 10, "category": ["Atomic-Suspect", "", "no issue"]}
    )
    built = import_screening(sample, given)
    table = validated(AuditScreening, built.frame)
    assert table["status"].tolist() == ["unjudged", "judged", "unjudged"] and table["category"][1] == "atomic_suspect"
    assert failed(built) == ["all_judged", "in_sample"]
    assert "model_answered" in failed(import_screening(sample, given[2:]))
    with pytest.raises(InputError, match="row 3: an earlier row"):
        import_screening(sample, pd.concat([given, given[:1].assign(category="no_issue")]))


@pytest.mark.parametrize("rows", [0, 2])
def test_without_a_model_windows_are_not_screened(rows):
    built = import_screening(sample_of({"kitchen": 2})[:rows], None)
    assert validated(AuditScreening, built.frame)["status"].tolist() == ["not_screened"] * rows and not failed(built)
