"""RoboTwin's `_result.txt`: a few labelled lines, then the share of episodes that succeeded."""

import re
from decimal import Decimal
from pathlib import Path

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.text import read_text


def is_results_file(path: Path) -> bool:
    return path.name.startswith("_result") and path.suffix == ".txt"


def result(path: Path, encoding: str | None = None) -> dict[int, dict[str, str | None]]:
    """Its one row, under the number of the rate's line. It is empty where the run wrote no rate."""
    lines = dict(enumerate(map(str.strip, read_text(path, encoding).splitlines()), 1))
    labelled = dict(line.split(": ", 1) for line in lines.values() if ": " in line)
    rates = {row: line for row, line in lines.items() if line and ":" not in line}
    for row, rate in rates.items():
        if not re.fullmatch(r"0(\.\d+)?|1(\.0+)?", rate):
            raise InputError(f"RoboTwin's rate is a number from 0 to 1, and this is {rate[:80]!r}", path, row)
        if rate != rates[min(rates)]:
            raise InputError("this file holds several rates, and does not say what each is of", path, row)
    return {
        row: {
            "success_rate": f"{Decimal(rates[row]):%}",
            "n_trials": labelled.get("Episodes"),
            "instruction_type": labelled.get("Instruction Type"),
        }
        for row in list(rates)[:1]
    }
