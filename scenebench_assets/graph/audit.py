"""The assets of `[audit]`."""

from scenebench_assets.graph.lane import Lane

lane = Lane("audit")
