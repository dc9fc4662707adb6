"""The assets of `[exec]`."""

from scenebench_assets.graph.lane import Lane

lane = Lane("exec")
