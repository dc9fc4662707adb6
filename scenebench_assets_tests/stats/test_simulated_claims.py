"""A quick run of `benchmarks/exec_claims.py`, whose sweeps the manual quotes."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize(
    ("sweep", "studies"),
    [
        ("over_seeds", 500),
        ("looks", 60),
        ("gates", 200),
        ("needed", 100),
        ("averages", 100),
        ("tracks", 8),
        ("metrics", 300),
    ],
)
def test_false_claims_coverage_and_power(monkeypatch, sweep, studies):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    found = pd.DataFrame(getattr(importlib.import_module("exec_claims"), sweep)(np.random.default_rng(0), studies))
    checked = found.filter(["false", "covered", "found"])
    assert len(checked.columns)
    for name, shares in checked.items():
        misses, allowed = (shares, 0.05) if name == "false" else (1 - shares, 0.07 if name == "covered" else 0.25)
        assert misses.mean() <= allowed
        assert misses.max() <= allowed + 3 * np.sqrt(allowed * (1 - allowed) / studies)
    assert sweep != "looks" or found["false by the plain p"].mean() > 0.1
