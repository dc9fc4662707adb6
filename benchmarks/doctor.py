"""Running lerobot-doctor, from $LEROBOT_DOCTOR or the PATH, and reading which episodes it names."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

COMMAND = os.environ.get("LEROBOT_DOCTOR") or shutil.which("lerobot-doctor")

type Complaint = tuple[int | None, str]
"""An episode, or None for the whole set, and what is said of it."""


def complaints(folder: Path) -> set[Complaint]:
    """The warnings and failures of all its checks, without their numbers. Empty if it is not installed."""
    if not COMMAND:
        return set()
    report = subprocess.run([COMMAND, "check", folder, "--json"], capture_output=True, text=True).stdout
    messages = [message for check in json.loads(report)["checks"] for message in check["messages"]]
    return {
        (episode, re.sub(r"[-\d.,()\[\] ]+", " ", part).strip())
        for message in messages
        if message["severity"].upper() != "PASS"
        for episode in _episodes(message["message"]) or [None]
        for part in re.sub(r"^Episode \d+: ", "", message["message"]).split("; ")
    }


def _episodes(message: str) -> list[int]:
    if named := re.findall(r"\b[Ee]pisode (\d+)\b", message):
        return [int(named[0])]
    if not (listed := re.search(r"episode.*?\[(.*)\]", message)):
        return []
    # A duplicate is a pair of episodes. Any other tuple begins with its episode.
    entries = listed[1] if "duplicate" in message else re.sub(r"\((\d+)[^)]*\)", r"\1", listed[1])
    return [int(number) for number in re.findall(r"(?<![\d.])\d+(?![\d.])", entries)]
