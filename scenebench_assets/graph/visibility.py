"""The assets of `[visibility]`."""

from scenebench_assets.graph.lane import Lane

lane = Lane("visibility")
