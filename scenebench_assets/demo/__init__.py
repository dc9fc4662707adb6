"""Writes the synthetic project."""
