"""Readers for the files that users already have."""
