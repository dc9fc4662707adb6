"""Several models: their labels, their comparison, and files as projects publish them."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from pydantic import ValidationError

from scenebench_assets.config import load_project
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.core.schema import validated
from scenebench_assets.core.work import Progress
from scenebench_assets.pipeline.build import build_table, build_tables
from scenebench_assets.report.paper import write_paper
from scenebench_assets.world_model import Study, schemas, wm_comparison, wm_episodes, wm_frame_metrics, wm_verdicts
from scenebench_assets.world_model.metrics import psnr
from scenebench_assets.world_model.report import section
from scenebench_assets_tests.models.judge_double import JudgeDouble
from scenebench_assets_tests.world_model import small_models
from scenebench_assets_tests.world_model.studies import (
    failed,
    python,
    rolled_out,
    save,
    study,
    table,
    textured,
    write_episodes,
    write_project,
)
from scenebench_assets_tests.world_model.test_project import published


def recorded(name, **others):
    return {"kind": "recorded", "videos": f"{name}/{{episode_id}}.mp4", **others}


def dimmed(frame):
    return (frame * 0.95).astype(np.uint8)


def compared(root, lpips, labels=()):
    """`lpips` has each model's episode values, each of which stands for three frames."""
    settings = study(root, n=[1], models={name: recorded(name) for name in lpips}).settings
    frames = [
        {"model": name, "n": 1, "episode_id": f"e{episode}", "seed": 0, "lpips": value + jitter}
        for name, values in lpips.items()
        for episode, value in enumerate(values)
        for jitter in (-0.01, 0, 0.01)
    ]
    metrics = pd.DataFrame(frames).dropna().assign(psnr=20.0, ssim=lambda frame: 1 - frame["lpips"])
    episodes = pd.DataFrame({"episode_id": [f"e{number}" for number in range(max(map(len, lpips.values())))]})
    verdicts = wm_verdicts(settings, episodes, pd.DataFrame(labels, columns=["model", "episode_id", "n", "verdict"]))
    return validated(schemas.WmComparison, wm_comparison(settings, metrics, verdicts.frame).frame).set_index("metric")


def test_models_are_paired_by_episode_and_what_one_lacks_is_counted(tmp_path):
    rng = np.random.default_rng(0)
    a = rng.uniform(0.2, 0.5, 10)
    b = a - rng.normal(0.03, 0.01, 10)
    a[0] = b[1] = b[2] = np.nan
    rows = compared(tmp_path, {"a": a, "b": b})
    row, test = rows.loc["lpips"], scipy.stats.ttest_rel(a[3:], b[3:])
    assert row[["n_episodes", "n_only_a", "n_only_b", "n_unpaired"]].tolist() == [7, 2, 1, 3]
    assert row[["mean_a", "ci_low", "ci_high", "p_value", "p_holm"]].tolist() == pytest.approx(
        [a[3:].mean(), *test.confidence_interval(), test.pvalue, 3 * test.pvalue]
    )
    assert rows["better"].fillna("").to_dict() == {"lpips": "b", "psnr": "", "ssim": "b"}


def test_five_episodes_decide_nothing_and_a_model_without_scores_keeps_its_rows(tmp_path):
    rows = compared(tmp_path, {"a": [0.3] * 5, "b": [0.2] * 5, "c": [np.nan] * 5}).loc["lpips"]
    assert rows["n_episodes"].tolist() == [5, 0, 0] and rows["better"].isna().all() and rows["p_holm"].count() == 1


def test_verdicts_are_compared_by_an_exact_test_on_the_rollouts_that_count_for_both(tmp_path):
    said = {"a": ["match"] * 10, "b": ["match", "object_lost", *["over_commit"] * 8]}
    labels = [(name, f"e{number}", 1, one) for name, verdicts in said.items() for number, one in enumerate(verdicts)]
    rows = compared(tmp_path, dict.fromkeys(said, [0.2] * 10), labels).loc[["state_match", "outcome_accuracy"]]
    assert rows[["n_episodes", "mean_b", "p_value"]].to_numpy() == pytest.approx(
        np.array([[10, 1 / 10, 2 / 2**9], [9, 1 / 9, 2 / 2**8]])
    )
    assert rows["better"].tolist() == ["a", "a"]


def test_settings_that_would_compare_a_model_with_itself_are_refused(tmp_path):
    same = python(small_models.follow)
    with pytest.raises(ValidationError, match="a `function` of its own"):
        study(tmp_path, models={"a": same | {"checkpoint": "a.pt"}, "b": same | {"checkpoint": "b.pt"}})
    servers = {name: {"kind": "cosmos", "url": f"http://127.0.0.1:{port}"} for name, port in (("a", 1), ("b", 2))}
    with pytest.raises(ValidationError, match="two `model` names"):
        study(tmp_path, chunk=16, models=servers)
    with pytest.raises(ValidationError, match="not both"):
        study(tmp_path, backend=same, models={"a": same})


def built(root):
    attempts = build_tables(load_project(root))
    return {check.check: check.message for one in attempts.values() for check in one.checks if not check.passed}


def test_naming_a_model_and_adding_another_keeps_its_chunks_verdicts_and_ties(tmp_path, alexnet, calls):
    write_episodes(tmp_path, 2, length=5)
    write(tmp_path / "labels/world_model/mine.csv", "episode_id,n,verdict,model\ne0,2,match,\n")
    weights = write(tmp_path / "weights.txt", "1")
    common, first = (
        {"steps": 4, "n": [2], "lpips_weights": alexnet},
        python(small_models.follow) | {"checkpoint": weights},
    )
    assert set(built(write_project(tmp_path, backend=first, **common))) == {"all_judged"} and len(calls) == 4
    exported = table(tmp_path, "wm_verdicts")[1:].assign(verdict="over_commit")
    write(tmp_path / "labels/world_model/export.csv", exported.to_csv(index=False))
    assert not built(tmp_path)

    odd = "<b>a/b</b> & 50%"
    write(tmp_path / "labels/world_model/new.csv", f"episode_id,n,verdict,model\ne0,2,object_lost,{odd}\ne1,2,match,\n")
    problems = built(write_project(tmp_path, models={odd: python(small_models.slides), "base": first}, **common))
    assert set(problems) == {"all_judged", "labels_known"} and len(calls) == 4
    assert "needs its `model` or its `rollout`" in problems["labels_known"]
    assert table(tmp_path, "wm_verdicts")["verdict"].fillna("").tolist() == ["object_lost", "", "match", "over_commit"]

    content = section(published(tmp_path))
    assert content.findings[0].startswith(f"Whether {odd} or base is better on LPIPS-AlexNet under N = 2 is undecided")
    assert content.numbers["better model"] == "undecided" and content.numbers["base verdicts"] == "2"
    for case in content.cases():
        blind = [case.id, case.texts, [(one.path.name, one.caption) for one in case.media]]
        assert case.key["model"] in (odd, "base") and "base" not in str(blind) and odd not in str(blind)


def test_the_verdicts_on_a_model_that_is_removed_pass_to_no_other(tmp_path):
    write_episodes(tmp_path, 1, textured, 5)
    for seed, name in enumerate("ab", 1):
        save(tmp_path / name / "e0.mp4", textured(5, seed))
    write(tmp_path / "labels/world_model/mine.csv", "episode_id,n,verdict,model\ne0,1,match,b\n")

    def verdicts(**settings):
        project = load_project(write_project(tmp_path, n=[1], chunk=4, steps=4, **settings))
        assert all(
            build_table(project, f"wm_{name}", Progress()).published for name in ("episodes", "rollouts", "verdicts")
        )
        return table(tmp_path, "wm_verdicts")["verdict"].fillna("").tolist()

    assert verdicts(models={name: recorded(name) for name in "ab"}) == ["", "match"]
    assert verdicts(backend=recorded("a")) == [""] and verdicts(backend=recorded("b")) == ["match"]


def test_the_real_frames_pass_through_the_backbone_once_for_all_models(tmp_path, alexnet, backbone_passes):
    write_episodes(tmp_path, 1, textured, 5, actions=lambda _: [[1, 0]] * 4)
    for name, level in (("a", 0.9), ("b", 0.8)):
        save(tmp_path / name / "e0.mp4", [(frame * level).astype(np.uint8) for frame in textured(5)])
    both = study(
        tmp_path, n=[1], chunk=4, steps=4, models={"a": recorded("a"), "b": recorded("b")}, lpips_weights=alexnet
    )
    assert len(wm_frame_metrics(both, *rolled_out(both)).frame) == 8 and len(backbone_passes) == 5 + 4 + 4


@pytest.fixture
def stacked(tmp_path, alexnet):
    """Truth above prediction, two cameras side by side, no outcomes, and a third clip that was cut short."""
    for number, length in enumerate([7, 7, 3]):
        real = textured(length, number, (32, 64))
        drawn = [np.hstack([dimmed(frame[:, :32]), real[0][:, 32:]]) for frame in real]
        save(tmp_path / f"clips/e{number}.mp4", [*map(np.vstack, zip(real, drawn, strict=True))])
    write(tmp_path / "episodes.csv", "episode_id,video\n" + "".join(f"e{at},clips/e{at}.mp4\n" for at in range(3)))

    def project(crop=(0, 32, 64, 32), **others):
        views = {"left": [0, 0, 32, 32], "right": [32, 0, 32, 32]}
        given = {"real_crop": [0, 0, 64, 32], "views": views, "chunk": None, "steps": None} | others
        return write_project(tmp_path, lpips_weights=alexnet, backend=recorded("clips", crop=crop), **given)

    return project


def test_a_stacked_clip_is_read_in_place_with_a_score_a_camera(stacked):
    root = stacked()
    write(root / "labels/world_model/mine.csv", "episode_id,n,verdict\ne0,1,match\ne1,1,under_commit\n")
    assert set(built(root)) == {"frame_count"}
    metrics, real = table(root, "wm_frame_metrics"), textured(7, 0, (32, 64))
    left = metrics.query("episode_id == 'e0' and view == 'left'")["psnr"].tolist()
    assert left == pytest.approx([psnr(frame[:, :32], dimmed(frame[:, :32])) for frame in real[1:]])
    scores = table(root, "wm_views").query("metric == 'psnr'").set_index("view")
    assert scores.loc["right", "mean"] == scores.loc["right", "persistence"] < scores.loc["left", "mean"]
    (summary,) = table(root, "wm_summary").itertuples()
    assert (summary.state_match, summary.n_no_outcome, summary.n_flagged, summary.horizon_s) == (0.5, 2, 0, 6 / 15)
    content = section(published(root))
    assert any("no `success`" in line for line in content.findings) and len(content.cases()) == 2
    assert {"wm_views", "wm_outcomes"} & {block.name for block in content.blocks} == {"wm_views"}

    assert not built(stacked(steps=2)).keys() - {"all_judged", "labels_current"}
    assert table(root, "wm_frame_metrics").query("episode_id == 'e0' and view == 'left'")["psnr"].tolist() == left[:2]


def test_a_crop_outside_the_frame_gives_its_size_and_the_truths_own_crop_is_refused(stacked):
    assert "`crop` reaches outside the frame, which is 64×64" in built(stacked(crop=[0, 40, 64, 32]))["complete"]
    assert "this is the real video" in built(stacked(crop=[0, 0, 64, 32]))["complete"]
    for change, problem in (
        ({"real_crop": [0, 0, 65, 32]}, "`real_crop` reaches outside the frame, which is 64×64"),
        ({"views": {"low": [0, 8, 32, 32]}}, "`views.low` reaches outside `real_crop`, which is 64×32"),
    ):
        root = stacked(**change)
        settings = load_project(root).settings("world_model")
        assert problem in failed(wm_episodes(Study(settings, root)))["files"]


def test_a_longer_clip_is_scored_on_its_first_steps_wherever_it_starts(tmp_path, alexnet):
    write_episodes(tmp_path, 1, textured, 5)
    drawn = [*map(dimmed, textured(5))]
    save(tmp_path / "a/e0.mp4", drawn)
    save(tmp_path / "b/e0.mp4", [*textured(2, seed=9), *drawn, drawn[0]])
    save(tmp_path / "c/e0.mp4", drawn[1:])
    models = {"a": recorded("a"), "b": recorded("b", first_step=-2), "c": recorded("c")}
    _, rollouts = rolled_out(study(tmp_path, n=[1], chunk=2, steps=2, models=models))
    assert rollouts["first_step"].tolist() == [0, -2, 1] and rollouts["rollout"].nunique() == 1


@pytest.mark.slow
def test_the_report_names_a_model_that_is_withheld_and_then_the_cause_that_was_accepted(tmp_path, alexnet):
    write_episodes(tmp_path, 2, textured, 3, actions=lambda one: [[1, one / 4]] * 2)

    def reported(**bgr):
        models = {"good": python(small_models.fades), "bgr": python(small_models.fades_in_bgr) | bgr}
        settings = {"steps": 2, "n": [1], "seeds": [0, 1], "control": True, "judge": double.settings()}
        problems = built(write_project(tmp_path, models=models, lpips_weights=alexnet, **settings))
        write_paper(tables := published(tmp_path), [content := section(tables)])
        return problems.keys() - {"listens_to_actions"}, content, {block.name: block for block in content.blocks}

    with JudgeDouble(lambda _: {"reason": "alike", "verdict": "match"}) as double:
        problems, content, blocks = reported()
        assert problems == {"frames_aligned"} and content.numbers["better model"] == "undecided"
        assert content.findings[0].startswith("bgr is not scored, as its channels are in the order BGR")
        assert set(blocks["wm_control"].frame["model"]) == set(blocks["wm_horizon"].frame["model"]) == {"good"}
        problems, content, blocks = reported(accept=["channel_order"])
    assert not problems and any(line.startswith("bgr is out of line with the truth") for line in content.limits)
    assert all("accepted: channel order" in blocks[name].caption for name in ("wm_comparison", "wm_horizon"))
    assert all(set(blocks[name].frame["model"]) == {"good", "bgr"} for name in ("wm_control", "wm_seeds", "wm_summary"))


def test_a_model_with_shorter_clips_does_not_shorten_the_others_window_unasked(tmp_path):
    write_episodes(tmp_path, 1, textured, 10)
    for name, length in (("base", 7), ("short", 4)):
        save(tmp_path / name / "e0.mp4", textured(length, 1))

    def steps(*names, **settings):
        root = write_project(tmp_path, chunk=None, models={name: recorded(name) for name in names}, **settings)
        return wm_episodes(Study(load_project(root).settings("world_model"), root)).frame["steps"].tolist()

    assert steps("base", steps=None) == steps("base", "missing", steps=None) == [6]
    with pytest.raises(InputError, match=r"base has 6, short has 3\. Set `steps = 3`"):
        steps("base", "short", steps=None)
    assert steps("base", "short", steps=3) == [3]


def test_verdicts_follow_their_frames_when_a_model_takes_anothers_name(tmp_path):
    write_episodes(tmp_path, 1, textured, 5)
    for seed, name in enumerate("ab", 1):
        save(tmp_path / name / "e0.mp4", textured(5, seed))
    labels = "episode_id,n,verdict,model\ne0,1,match,best\ne0,1,over_commit,last\n"
    write(tmp_path / "labels/world_model/mine.csv", labels)
    for names in (["best", "last"], ["previous", "best"], ["last", "best"]):
        models = {name: recorded(folder) for name, folder in zip(names, "ab", strict=True)}
        project = load_project(write_project(tmp_path, n=[1], chunk=4, steps=4, models=models))
        steps = [
            build_table(project, f"wm_{one}", Progress()) for one in ("episodes", "rollouts", "verdicts", "review")
        ]
        assert all(step.published for step in steps)
        assert [check.check for step in steps[2:] for check in step.checks if not check.passed] == []
        verdicts = table(tmp_path, "wm_verdicts")
        assert verdicts["model"].tolist() == names and verdicts["verdict"].tolist() == ["match", "over_commit"]


def test_a_verdict_that_would_displace_its_raters_own_is_set_aside_with_a_warning(tmp_path):
    settings = study(tmp_path, n=[1], models={name: recorded(name) for name in "ab"}).settings
    made = pd.DataFrame({"episode_id": "e0", "n": 1, "seed": 0, "model": ["a", "b"], "rollout": ["rnew", "rold"]})
    built = wm_verdicts(settings, made[:1], made.assign(rollout="rold", verdict=["match", "over_commit"]), made)
    assert built.frame["verdict"].fillna("").tolist() == ["", "over_commit"]
    assert "model a" in failed(built)["labels_current"]


def test_a_label_that_names_another_model_is_told_so(tmp_path):
    settings = study(tmp_path, n=[1], models={"base": recorded("base")}).settings
    labels = pd.DataFrame([{"episode_id": "e0", "n": 1, "verdict": "match", "model": "tuned"}])
    message = failed(wm_verdicts(settings, labels[["episode_id"]], labels))["labels_known"]
    assert message.startswith("no model is called tuned. Labels not used")
