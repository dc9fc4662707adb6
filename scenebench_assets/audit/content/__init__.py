"""Checks on what the rows of each episode hold, beside the other episodes of its source."""
