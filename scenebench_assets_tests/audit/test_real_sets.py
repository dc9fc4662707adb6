import pytest

from scenebench_assets_tests.audit.datasets import audit, kinds

KNOWN = {
    "gr1_v20": (32, 1936, {("missing_camera", None)}, ["egoview"]),
    "franka_v21": (32, 1539, {("missing_file", 0), ("missing_file", 1), ("missing_file", 3)}, ["missing"] * 9),
    "droid_v30": (32, 690, {("missing_camera", None), ("empty_instruction", 0)}, ["image_1", "wrist", " |  | "]),
    "images_v21": (2, 2, set(), []),
}


@pytest.mark.parametrize("name", KNOWN)
def test_real_faults_and_no_false_alarm(tmp_path, shared_data, name):
    horizon, n_windows, expected, words = KNOWN[name]
    (tmp_path / "set").symlink_to(shared_data / "lerobot" / name)
    tables = audit(tmp_path, horizon=horizon, sample_size=60)
    found = tables["audit_findings"].frame
    assert tables["audit_sources"].frame["n_windows"].tolist() == [n_windows]
    assert kinds(found) == expected
    assert all(word in detail for word, detail in zip(words, found["detail"], strict=True))
    assert tables["audit_strips"].frame["image"].notna().equals(tables["audit_windows"].frame["video"].notna())
