"""Intervals and tests. Nothing here knows of a lane."""
