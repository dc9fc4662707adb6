"""How often a table in an older encoding is refused or misread, where a few synthetic names are its only clue."""

from collections import Counter
from pathlib import Path

from faker import Faker
from harness import run

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.tables import Field, read_table

FAILURES = ("refused", "misread", "valid UTF-8")
LOCALES = {
    "cp949": ["ko_KR"],
    "gbk": ["zh_CN"],
    "big5": ["zh_TW"],
    "cp932": ["ja_JP"],
    "cp1252": ["de_DE", "fr_FR", "es_ES", "pt_PT", "sv_SE"],
    "cp1250": ["pl_PL", "cs_CZ", "hu_HU"],
    "cp1251": ["ru_RU"],
    "cp1253": ["el_GR"],
    "cp1254": ["tr_TR"],
    "cp1257": ["lt_LT"],
}


def some_names(people: Faker, count: int, encoding: str) -> list[str]:
    names: list[str] = []
    while len(names) < count:
        name = people.name()
        if not name.isascii() and name.encode(encoding, "replace").decode(encoding) == name:
            names.append(name)
    return names


def outcome(path: Path, names: list[str], encoding: str) -> str:
    path.write_text("query_id,rater\n" + "".join(f'q,"{name}"\n' for name in names), encoding)
    try:
        read = read_table(path, [Field("rater")])["rater"].tolist()
    except InputError:
        return "refused"
    if read == names:
        return "right"
    return "misread" if "\ufffd" in path.read_text("utf-8", "replace") else "valid UTF-8"


def main(scratch: Path, scale: float) -> None:
    files = max(1, round(1000 * scale))
    for encoding, locales in LOCALES.items():
        makers = [Faker(locale) for locale in locales]
        Faker.seed(2027)
        shown = []
        for count in (1, 3, 8):
            tables = (some_names(makers[at % len(makers)], count, encoding) for at in range(files))
            found = Counter(outcome(scratch / "labels.csv", names, encoding) for names in tables)
            shown.append(f"names {count}: " + ", ".join(f"{found[kind]} {kind}" for kind in FAILURES))
        print(f"{encoding}, {files:,} files each", *shown, sep=" | ", flush=True)


if __name__ == "__main__":
    run(main)
