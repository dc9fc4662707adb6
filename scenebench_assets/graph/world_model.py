"""The assets of `[world_model]`."""

from scenebench_assets.graph.lane import Lane

lane = Lane("world_model")
