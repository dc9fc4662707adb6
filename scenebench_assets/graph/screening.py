"""The assets of `[audit]` that rest on models and labels."""

from scenebench_assets.graph.lane import Lane

lane = Lane("audit")
