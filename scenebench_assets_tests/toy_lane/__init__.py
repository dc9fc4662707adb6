"""A whole lane in one folder: it counts the words of some notes."""
