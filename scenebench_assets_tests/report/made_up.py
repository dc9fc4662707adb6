"""Small published projects and sections, for testing the renderers without running a lane."""

import pandas as pd

from scenebench_assets.core.store import Provenance
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Column, FigureBlock, Section, TableBlock

COLUMNS = [
    Column("strategy", "Strategy", "name"),
    Column("n", "n", "count", group="Seen & 50%"),
    Column("delta", "Δ", "signed", interval=("low", "high"), too_small="few", group="Seen & 50%"),
]


def published(root, inputs=None, settings=None, **more):
    record = Provenance(
        lane="exec",
        code="",
        settings=settings or {"seed": 1},
        inputs=inputs or {"scores.csv": "sha256:" + "a" * 64},
        upstream={},
        facts={},
        files=[],
        reusable=True,
        checks=[],
        digest="d" * 64,
    )
    return Published(root, {"scores": record}, **more)


def table(names=("blind", "memory"), name="main", **more):
    frame = pd.DataFrame({"strategy": names, "n": 1200, "delta": -0.123456, "low": -0.2, "high": 0.01, "few": False})
    frame.loc[0, "few"] = True
    return TableBlock(name, "Main", "Gain of 5% & more_", frame, COLUMNS, "scores", **{"notes": ["n: 1,200"], **more})


def draw(axes, frame):
    axes.plot(frame["x"], frame["y"], label="$cost_{$ & 100%")
    axes.set_xscale("log")
    axes.legend()


def figure(y=(1.0, 2.0)):
    return FigureBlock("curve", "Curve", "A curve.", pd.DataFrame({"x": [1, 100], "y": y}), draw)


def section(*blocks, lane="exec", **more):
    return Section(lane, "Execution", more.pop("findings", ["Memory helps."]), blocks, **more)
