import pandas as pd

from scenebench_assets.report.lanes.audit_faults import _add_alignment
from scenebench_assets.report.lanes.audit_parts import Parts


def test_the_share_of_faulty_windows_comes_with_its_causes():
    sample = pd.DataFrame({"source": ["a"] * 3 + ["b"] * 2, "weight": 1.0})
    findings = pd.DataFrame(
        [
            ("a", None, None, "missing_camera", "the camera `top` has no video"),
            ("b", 7, None, "row_count", "a row is lost"),
            ("b", None, None, "metadata_totals", "no window is touched by this"),
        ],
        columns=["source", "episode_index", "window_id", "check", "detail"],
    )
    _add_alignment(parts := Parts(), sample, {"a": {"n_faulty": 3}, "b": {"n_faulty": 1}}, findings)
    assert parts.findings[0].endswith(
        "80.0% (no sampling error) of all 5 windows. A fault of a whole source counts against each of its windows: "
        "in a, the camera `top` has no video. Elsewhere the causes are: row_count."
    )
