import pandas as pd
import pytest

from scenebench_assets.audit.levels import LevelAblation, ablate_levels
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.schema import validated


def positions(offsets_mm, rollout="single_window"):
    """For each mode, one trajectory of two steps for each (x, y, z) offset."""
    return pd.DataFrame(
        {"mask_mode": mode, "rollout": rollout, "trajectory_id": f"t{number}", "step": step}
        | {f"true_{axis}_m": 0.3 + 0.01 * step for axis in "xyz"}
        | {f"pred_{axis}_m": 0.3 + 0.01 * step + mm / 1000 for axis, mm in zip("xyz", offset, strict=True)}
        for mode, offsets in offsets_mm.items()
        for number, offset in enumerate(offsets)
        for step in range(2)
    )


TWO_MODES = {"l3": [(6, 8, 0), (0, 0, 20)], "l1+l2+l3": [(3, 4, 0), (0, 0, 5)]}


def failed(built):
    return [outcome.check.name for outcome in built.outcomes if not outcome.passed]


def test_rmse_is_of_the_3d_distance_and_rollouts_stay_apart():
    built = ablate_levels(pd.concat([positions(TWO_MODES), positions({"l3": [(0, 40, 0)]}, "Autoregressive")]))
    goal, full, rolled = validated(LevelAblation, built.frame).itertuples()
    assert (goal.rmse_mm, full.rmse_mm, rolled.rmse_mm) == pytest.approx((250**0.5, 5, 40))
    assert (goal.reference, goal.delta_mm, full.delta_mm) == ("l1+l2+l3", pytest.approx(250**0.5 - 5), 0)
    assert goal.delta_ci_low < goal.delta_mm < goal.delta_ci_high
    assert full.rmse_axis_mm == pytest.approx(5 / 3**0.5)
    assert (goal.n_trajectories, goal.n_points) == (2, 4) and pd.isna(rolled.ci_low)
    assert not failed(built)


def test_trajectories_of_one_episode_are_one_cluster():
    assert ablate_levels(positions(TWO_MODES).assign(episode_id="e")).frame["ci_high"].isna().all()


def test_missing_predictions_are_counted_and_the_difference_is_paired():
    given = positions(TWO_MODES).drop(index=2)
    given.loc[3, "pred_z_m"] = None
    built = ablate_levels(given)
    goal = built.frame.iloc[0]
    assert (goal.n_missing, goal.rmse_mm, goal.delta_mm) == pytest.approx((2, 10, 5))
    assert failed(built) == ["same_points"]


def test_a_mode_without_any_prediction_has_no_score():
    given = positions(TWO_MODES)
    given.loc[:3, "pred_x_m"] = None
    goal = validated(LevelAblation, ablate_levels(given).frame).iloc[0]
    assert goal.n_missing == 4 and pd.isna(goal.rmse_mm)


def test_millimetres_are_noticed():
    given = positions(TWO_MODES)
    assert failed(ablate_levels(given.assign(**given.filter(regex="_m$") * 1000))) == ["in_metres"]


def test_contradictory_rows_are_errors():
    given = positions(TWO_MODES)
    with pytest.raises(InputError, match="row 8: this step is given twice"):
        ablate_levels(pd.concat([given, given[:1]]))
    given.loc[5, "true_y_m"] += 0.05
    with pytest.raises(InputError, match="row 5: the true position differs"):
        ablate_levels(given)


def test_a_file_with_the_users_own_headers_reaches_the_paper(tmp_path, run_project):
    positions(TWO_MODES).rename(columns={"mask_mode": "Shown"}).to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    settings = '[audit]\nlevel_ablation = "a.csv"\ncolumns.mask_mode = "Shown"\nsources.unread = "unread"\n'
    (tmp_path / "scenebench.toml").write_text(settings)
    assert run_project(tmp_path, "level_ablation").ok
    paper = pd.read_csv(tmp_path / "out/paper/level_ablation.csv", comment="#")
    assert paper["rmse_mm"].tolist() == pytest.approx([250**0.5, 5])


def test_a_mode_named_full_is_the_reference_and_one_with_no_prediction_is_counted():
    point = {"rollout": "single_window", "trajectory_id": "t", "step": 0, "pred_y_m": 0, "pred_z_m": 0}
    point |= {f"true_{axis}_m": 0 for axis in "xyz"}
    rows = [point | {"mask_mode": mode, "pred_x_m": x} for mode, x in (("l3", 0.003), ("full", 0.001), ("l1", None))]
    table = ablate_levels(pd.DataFrame(rows)).frame
    assert set(table["reference"]) == {"full"}
    assert table["delta_mm"][0] == pytest.approx(2) and table["n_missing"].tolist() == [0, 0, 1]


def test_an_unseen_space_does_not_split_a_mode_and_case_is_warned_of():
    given = positions({"l1 only": [(3, 4, 0), (0, 0, 5)]})
    given.loc[2:, "mask_mode"] = "l1\N{NO-BREAK SPACE}only"
    assert ablate_levels(given).frame["n_points"].tolist() == [4]
    assert failed(ablate_levels(positions({"full": [(3, 4, 0)], "Full": [(3, 4, 0)]}))) == ["same_points"]
