"""The `[audit]` section."""

import itertools
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from scenebench_assets.audit.faults import FAULTS
from scenebench_assets.audit.screening.settings import ScreeningSettings
from scenebench_assets.core.paths import file_stem
from scenebench_assets.core.settings import ProjectPath, Renames, Settings
from scenebench_assets.core.user_code import FunctionName
from scenebench_assets.formats.hub import PREFIX, HubAddress

LEVELS = ("l1", "l2", "l3")
_TAGS = {"l3": "[High]", "l2": "[Mid]", "l1": "[Low]"}
_MIN_PER_SOURCE = 100


def tagged(levels: tuple[str, ...]) -> str:
    """The default template for some levels: `[High]: {l3}, [Low]: {l1}`."""
    return ", ".join(f"{tag}: {{{level}}}" for level, tag in _TAGS.items() if level in levels)


MASK_MODES = {"_".join(shown): tagged(shown) for size in (1, 2, 3) for shown in itertools.combinations(LEVELS, size)}


class SourceSettings(Settings):
    """A source that needs more than its path: `kitchen = { path = "datasets/kitchen", camera = "..." }`."""

    path: ProjectPath
    """The folder of a LeRobot dataset, its `hf://datasets/…` address, or HDF5 files: one, a folder or a glob."""
    hub: str | None = None
    """An `hf://datasets/…` address to download into `path`. One given as `path` goes to `out/cache/hub/`."""
    fps: float | None = Field(None, gt=0)
    """Rows a second of an HDF5 source. Default: what the file says, or else 20, and 50 for ALOHA."""
    camera: str | None = None
    """The camera to show and screen. Default: the first that opens, with wrist and depth cameras last."""
    state: list[str] | None = Field(None, min_length=1)
    """The columns that make up the state, in the trainer's order. Default: `observation.state`, or its parts."""
    l1: str | None = None
    """The column of atomic actions: texts, or indexes into the task or sub-task table. Default: by dialect."""
    l2: str | None = None
    """The column of sub-tasks, likewise."""
    l3: str | None = None
    """The column of goals, likewise."""
    ee16: bool | None = None
    """Whether the state is EE16. Default: if it has 16 channels, and their names or most rows show quaternions."""
    accept: list[str] = []
    """Checks whose findings in this source are known, and are reported as warnings."""

    @model_validator(mode="before")
    @classmethod
    def _place_download(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(path := given.get("path"), str) and path.startswith(PREFIX):
            address = HubAddress.parse(path)
            return given | {"hub": path, "path": f"out/cache/hub/{address.repo}@{file_stem(address.revision)}"}
        return given

    @field_validator("hub")
    @classmethod
    def _is_address(cls, text: str | None) -> str | None:
        if text is not None:
            HubAddress.parse(text)
        return text

    @field_validator("accept")
    @classmethod
    def _known_checks(cls, names: list[str]) -> list[str]:
        for name in set(names) - set(FAULTS):
            raise ValueError(f"there is no check `{name}`. The checks are: {', '.join(FAULTS)}")
        return names


class TextSettings(Settings):
    """`[audit.text]`: how text reaches the encoder, and where its vectors are cached."""

    renderings: dict[str, str] = Field(MASK_MODES, min_length=1)
    """Templates of `{l1}`, `{l2}` and `{l3}`, by name. The levels that one leaves out are its decoder target."""
    cache: ProjectPath | None = None
    """Each rendered text's `.pt` or `.safetensors` file, with `{sha256}` for the hash of the text as UTF-8."""
    scan: Literal["sample", "all"] = "sample"
    """Check the caches of the sampled windows, or also every other file that `cache` matches."""
    tokenizer: str | None = None
    """A Hugging Face model id or a folder. Turns on token counts."""
    max_tokens: int = Field(128, ge=1)
    """The encoder's length, and so the rows of a padded cache."""
    max_target_tokens: int = Field(100, ge=1)
    """The decoder's length."""
    dtype: Literal["bfloat16", "float16", "float32"] = "bfloat16"
    """The type of the cached vectors."""
    width: int | None = Field(None, ge=1)
    """The length of each cached vector. Default: the commonest among the caches."""
    encoder: str | None = None
    """A T5 model id or folder. Turns on re-encoding, which catches a stale cache."""
    reencode: int = Field(32, ge=1)
    """How many caches are re-encoded."""

    @field_validator("renderings")
    @classmethod
    def _show_a_level(cls, renderings: dict[str, str]) -> dict[str, str]:
        for name, template in renderings.items():
            named = set(re.findall(r"\{(\w+)\}", template))
            if not named or named - set(LEVELS):
                raise ValueError(f"`{name}` must use some of {{l1}}, {{l2}} and {{l3}}, and no other placeholder")
        return renderings

    @model_validator(mode="after")
    def _caches_can_be_found(self) -> TextSettings:
        if self.cache and ("{sha256}" not in str(self.cache) or self.cache.suffix not in (".pt", ".safetensors")):
            raise ValueError("`cache` must hold {sha256} and end in .pt or .safetensors")
        if not self.cache and (self.encoder or self.scan == "all"):
            raise ValueError('`encoder` and `scan = "all"` check caches, so they need `cache`')
        return self


def _path_or_table(given: Any) -> Any:
    return given if isinstance(given, dict | SourceSettings) else {"path": given}


class AuditSettings(ScreeningSettings):
    """Is the training data what we think it is?"""

    sources: dict[str, Annotated[SourceSettings, BeforeValidator(_path_or_table)]] = Field(min_length=1)
    """Each source's name and its `path`."""
    sample_size: int = Field(20000, ge=1)
    """Windows to draw, or all if there are fewer."""
    min_per_source: int = Field(_MIN_PER_SOURCE, ge=1)
    """Windows that each source gets before the rest are shared. The default shrinks to fit a small sample."""
    recheck_size: int = Field(1000, ge=0)
    """Sampled windows in the random recheck set, which the second pass and people review."""
    seed: int = 20261103
    """Fixes the sample and the recheck set."""
    horizon: int = Field(32, ge=1)
    """The future ticks that a window predicts."""
    video_content: bool = True
    """Decode every video, to find those that are frozen, damaged, turned, in BGR, shifted or another episode's."""
    trains_on_keep_list: bool = False
    """Whether training uses `out/keep/`. An error that takes its episode off that list then does not fail the run."""
    windows: ProjectPath | None = None
    """The trainer's own list of ready windows, with what it stored for them. The sample is drawn from it."""
    loader: FunctionName | None = None
    """`module:function` of (source, episode_index, start_frame), which returns what the trainer is fed."""
    state_tolerance: float = Field(1e-5, ge=0)
    """How far the trainer's state may be from the source's, both absolutely and as a share of the value."""
    row_offsets: dict[str, int | Annotated[list[int], Field(min_length=1)]] = {}
    """The frames that the rows of `state` or `action` are of, counted from the current one: the first, or a list of
    all. Default: learnt from the windows, where they can be told from a shift."""
    ignore: list[str] = []
    """Keys of the loader, or columns of `windows`, that need no comparing. `observation.images` covers every camera."""
    text: TextSettings = TextSettings()
    columns: Renames = {}
    """Our column names to yours, for `windows`, `screening` and labels."""

    @model_validator(mode="before")
    @classmethod
    def _fit_default_minimum(cls, given: Any) -> Any:
        size, sources = (given.get("sample_size"), given.get("sources")) if isinstance(given, dict) else (None, None)
        if isinstance(size, int) and isinstance(sources, dict) and sources:
            return {"min_per_source": max(1, min(_MIN_PER_SOURCE, size // len(sources)))} | given
        return given

    @field_validator("sources")
    @classmethod
    def _all_is_taken(cls, sources: dict[str, SourceSettings]) -> dict[str, SourceSettings]:
        if "all" in sources:
            raise ValueError("the tables use `all` for all sources together, so this source needs another name")
        return sources

    @property
    def folders(self) -> list[ProjectPath]:
        return [source.path for source in self.sources.values()]
