"""The HTML report, figures and paper tables."""
