import pandas as pd
import pandera.pandas as pa

from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.core.schema import Table
from scenebench_assets.core.settings import LaneSettings, ProjectPath
from scenebench_assets.pipeline.lane import Lane


class ToySettings(LaneSettings):
    notes: ProjectPath


class ToyWords(Table):
    """One row a word."""

    word: str = pa.Field(description="The word.")

    class Config:
        name = "toy_words"


POLITE = Check("polite", "warn", "No word is rude.")
lane = Lane("toy", ToySettings, __package__)


@lane.table(ToyWords, [POLITE], settings=["notes"])
def toy_words(step):
    step.reads(step.settings.notes)
    words = pd.DataFrame({"word": step.settings.notes.read_text().split()})
    return TableResult(words, [POLITE.none_of(words.query("word == 'drat'"), "rude words")])
