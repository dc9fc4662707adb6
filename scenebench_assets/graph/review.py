"""The assets that compare machine labels with people's."""

from scenebench_assets.graph.lane import Lane

lanes: list[Lane] = []
