"""`out/checks.json` and `out/checks.xml`, which CI reads."""

from contextlib import suppress
from pathlib import Path

import orjson
from junitparser import Failure, JUnitXml, TestCase, TestSuite
from pydantic import TypeAdapter, ValidationError

from scenebench_assets.core.own_files import OwnFiles, begins_with
from scenebench_assets.core.store import CheckRecord

_UNFINISHED = CheckRecord(asset="report", check="run_finished", severity="error", passed=False, message="")


def mark_checks_behind(out: Path, notice: str) -> None:
    """So that CI never takes an earlier run's results for those of one that did not finish."""
    mark = _UNFINISHED.model_copy(update={"message": f"{notice} The other results here are an earlier run's."})
    with suppress(FileNotFoundError, ValidationError):
        checks = TypeAdapter(list[CheckRecord]).validate_json((out / "checks.json").read_bytes())
        if mark not in checks:
            earlier = [record for record in checks if (record.asset, record.check) != (mark.asset, mark.check)]
            write_checks(out, [mark, *earlier])


def _looks_ours(path: Path) -> bool:
    return begins_with(path, b'[\n  {\n    "asset": ', b'<testsuite name="scenebench"')


def write_checks(out: Path, checks: list[CheckRecord]) -> None:
    entries = [record.model_dump(exclude={"failing_rows", "was_run"}) for record in checks]
    suite = TestSuite("scenebench")
    for record in checks:
        case = TestCase(record.check, record.asset)
        # XML cannot hold control characters, and a message may quote a user's cell.
        message = "".join(letter if letter.isprintable() else " " for letter in record.message)
        if record.is_failed_error:
            case.result = [Failure(message)]
        elif not record.passed:
            case.system_out = f"warning: {message}"
        suite.add_testcase(case)
    results = JUnitXml()
    results.add_testsuite(suite)
    results.update_statistics()
    listed = orjson.dumps(entries, option=orjson.OPT_INDENT_2)
    OwnFiles(out, _looks_ours).replace({"checks.json": listed, "checks.xml": results.tostring()})
