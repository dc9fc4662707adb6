"""Calling a user's function whose answers are cached, and finding out whose cached answers are still its own.

The files that it was seen to read rule editions out. One cached answer, asked for again, stands in for what cannot be
seen. A lane says only what an answer is, in a `Sample`, and caches its answers under `edition`.
"""

import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest, file_digest
from scenebench_assets.core.editions import Edition, Editions
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.file_access import Access, watching
from scenebench_assets.core.user_code import UserFunction
from scenebench_assets.core.weights import checkpoint_files, spelled_weights
from scenebench_assets.core.work import WorkContext


class Sample(Protocol):
    """A request with its answer."""

    @property
    def question(self) -> str:
        """A digest of the request."""

    @property
    def interest(self) -> float:
        """Zero or more. Of a new edition's samples, the one with most is kept to be asked for again."""

    def again(self, function: UserFunction) -> Self:
        """With the answer that the function gives now. Raises `InputError` if it gives none."""

    def distance(self, other: Self) -> np.ndarray:
        """One or more measures, which are all zero where the answers differ by rounding at most."""

    def within(self, other: Self, noise: np.ndarray) -> bool:
        """Whether a function whose answers to one request were seen `noise` apart could have given both."""

    def dumps(self) -> bytes: ...

    @classmethod
    def loads(cls, stored: bytes) -> Self: ...


@dataclass(frozen=True)
class WatchedFunction[Answer: Sample]:
    """Take `identified()` once a run, and make each call through that. Safe to send to other processes."""

    editions: Editions
    samples: Cache
    kind: type[Answer]
    version: str
    checkpoint: Path | None
    """Where there is one, it is trusted to cover whatever cannot be seen, in place of asking again."""
    edition: str = ""
    answered: Answer | None = None
    """What a new edition gave while it was being told from the others, and need not give again."""
    picks_sample: bool = False

    def call(self, ask: Callable[[UserFunction], Answer]) -> Answer:
        """Records what the function reads meanwhile, so the answer may be cached as soon as this returns."""
        answer, access = self._watched(ask)
        # A call that failed may still have loaded the weights for the next.
        self.editions.add(self.edition, access)
        if isinstance(answer, InputError):
            raise answer
        if self.picks_sample:
            with self.editions.changing(self.edition) as edition:
                if answer.interest > edition.interest:
                    self._keep(edition, answer)
        return answer

    def changed(self) -> list[str]:
        """What is no longer as it was when the edition was identified."""
        edition = self.editions.named(self.edition)
        if (checkpoint := self._checkpoint()) and not edition.has(checkpoint):
            return ["`checkpoint`"]
        return self.editions.changed(edition)

    def identified(
        self, work: WorkContext, is_first: bool, unrecorded: Callable[[], tuple[Edition, Answer] | None] = lambda: None
    ) -> Self:
        """Under the name of the edition that the function now is. That takes two calls at most.

        `is_first` says that no answer is cached yet. `unrecorded` looks for answers that have no edition.
        """
        editions, function = self.editions, self.editions.function
        version = digest(function.name, file_digest(function.source()), self.version, "edition")
        checkpoint, known = self._checkpoint(), editions.all()
        # The first name is the same in every copy of a project. Later ones must meet no answer whose record was lost.
        name = version if is_first and not known else uuid.uuid4().hex
        new = Edition(name=name, version=version, checkpoint=checkpoint)
        possible = [one for one in known if one.version == version and not editions.changed(one)]
        if checkpoint:
            alike = [one for one in possible if one.has(checkpoint)]
            if vouched := next((one for one in alike if not editions.gone(one)), None):
                editions.use(vouched)
                return replace(self, edition=vouched.name, picks_sample=vouched.interest < 0)
            # Naming a checkpoint for the first time is no change of model. Naming another is.
            if any(one.checkpoint for one in known):
                possible = alike
        sampled = [(one, self.kind.loads(stored)) for one in possible if (stored := self.samples.get(one.name))]
        if not sampled and (found := unrecorded()):
            found[0].version = version
            self._keep(*found)
            editions.use(found[0])
            sampled = [found]
        if sampled:
            return self._asked_again(sampled, new, work)
        editions.use(new)
        return replace(self, edition=new.name, picks_sample=True)

    def _asked_again(self, possible: list[tuple[Edition, Answer]], new: Edition, work: WorkContext) -> Self:
        """Ask for the latest edition's sample, and once more if the answer differs, to see how far two answers do."""
        editions, latest = self.editions, possible[0][1]
        possible = [(one, sample) for one, sample in possible if sample.question == latest.question]
        first, access = self._ask(latest, work)
        accesses = [access]
        chosen = next((one for one, sample in possible if not sample.distance(first).any()), None)
        if chosen is None:
            second, later = self._ask(latest, work)
            accesses.append(later)
            chosen, noise = new, first.distance(second)
            for one, sample in possible:
                widest = np.maximum(noise, one.noise or 0)
                is_near = sample.within(first, widest) or sample.within(second, widest)
                if is_near and not editions.reads_others(one, access):
                    chosen, noise = one, widest
                    break
            chosen.noise = np.nan_to_num(noise).tolist()
        if chosen is new:
            work.progress.say(f"{editions.function.name} answers differently now, so its cached answers are not used")
            # With one request between them, a later run can tell these editions apart in one call.
            self._keep(new, first)
        chosen.checkpoint = new.checkpoint or chosen.checkpoint
        for name in editions.gone(chosen):
            del chosen.read[name]
        editions.use(chosen)
        for access in accesses:
            editions.add(chosen.name, access)
        return replace(self, edition=chosen.name, answered=first if chosen is new else None)

    def _ask(self, sample: Answer, work: WorkContext) -> tuple[Answer, Access]:
        [(answer, access)] = work.map(self._watched, [sample.again], "Asking the model again", most=1)
        if isinstance(answer, InputError):
            raise InputError(
                f"{answer}. It was asked for a cached answer, to see whether it has changed. Its answers are kept: "
                "run where it works, or change `version` to make them anew"
            ) from answer
        return answer, access

    def _watched(self, ask: Callable[[UserFunction], Answer]) -> tuple[Answer | InputError, Access]:
        function = self.editions.function
        answer: Answer | InputError
        with watching() as access:
            try:
                answer = ask(function)
            except InputError as error:
                answer = error
        if not self.checkpoint:
            sources = [path for path in access.read if path.suffix == ".py" and self.editions.is_users(path)]
            for path in spelled_weights(sources, function.root):
                access.add(Path(os.path.normpath(path)))
        return answer, access

    def _keep(self, edition: Edition, sample: Answer) -> None:
        self.samples.put(edition.name, sample.dumps(), level=1)
        edition.interest = sample.interest

    def _checkpoint(self) -> dict[str, str] | None:
        return self.editions.contents(checkpoint_files(self.checkpoint)) if self.checkpoint else None
