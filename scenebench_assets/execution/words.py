"""Yes and no in the user's own words."""

import json
import re
from collections.abc import Mapping

import pandas as pd

from scenebench_assets.execution.settings import Words
from scenebench_assets.formats.cells import Field, understood
from scenebench_assets.formats.tables import row_error

_WON = ("success", "successful", "succeeded", "pass", "passed", "✓", "✔", "✅", "성공", "成功")
_LOST = ("fail", "failed", "failure", "unsuccessful", "✗", "✘", "❌", "실패", "失败", "失敗")
OUTCOME_WORDS = dict.fromkeys(_WON, True) | dict.fromkeys(_LOST, False)
_SOUNDS_WON = re.compile(r"(?i)(s|succ.*|o|ok|okay|good|done|completed?|solved|w|win|won|\+|○)")


def translated(text: pd.Series, name: str, words: Words) -> tuple[pd.Series, pd.Series]:
    """Each text as true, false or missing, and whether it is a word that neither we nor the settings know."""
    meanings = dict.fromkeys(words.yes, "true") | dict.fromkeys(words.no, "false") | dict.fromkeys(words.missing, "n/a")
    own = {word.casefold(): meaning for word, meaning in meanings.items()}
    plain = text.map({word: own.get(" ".join(word.casefold().split()), word) for word in text.dropna().unique()})
    flags, unknown = understood(plain.astype("str"), Field(name, "boolean", synonyms=OUTCOME_WORDS))
    return flags.astype("boolean"), unknown


def as_flags(rows: pd.DataFrame, name: str, values: Mapping[str, Words]) -> pd.Series:
    """A text column as true, false or missing. The error for an unknown word shows the section that would accept it."""
    words = values.get(name, Words())
    flags, unknown = translated(rows[name], name, words)
    if unknown.any():
        first = rows[unknown].iloc[0]
        problem = f"{name} is {first[name][:80]!r}, which is neither yes nor no"
        raise row_error(first, f"{problem}. {_advice(name, list(rows.loc[unknown, name].unique()), words)}")
    return flags


def guessed_words(unknown: list[str], known: Words) -> dict[str, list[str]]:
    return {
        "yes": known.yes + [word for word in unknown if _SOUNDS_WON.fullmatch(word)],
        "no": known.no + [word for word in unknown if not _SOUNDS_WON.fullmatch(word)],
    }


def _advice(name: str, unknown: list[str], known: Words) -> str:
    sides = guessed_words(unknown[:20], known)
    lines = [f"[exec.values.{name}]", *(f"{side} = {json.dumps(sides[side], ensure_ascii=False)}" for side in sides)]
    advice = "Add this to scenebench.toml, and move any word that is on the wrong side:\n" + "\n".join(lines)
    if re.search(r"\d", unknown[0]):
        numbers = "Map a rate to `success_rate` and a count to `n_success`, or list a partial score in `metrics`."
        return f"{numbers} Or is it a word? {advice}"
    return advice
