"""Runs every case in this folder, one at a time. Arguments are passed on to each."""

import subprocess
import sys
from pathlib import Path

cases = sorted(path for path in Path(__file__).parent.glob("*.py") if "\ndef main(" in path.read_text())
failed = [case.name for case in cases if subprocess.run([sys.executable, case, *sys.argv[1:]]).returncode]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
