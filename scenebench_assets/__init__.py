"""Checked tables, paper-ready LaTeX and one report for robot-learning evaluations."""
