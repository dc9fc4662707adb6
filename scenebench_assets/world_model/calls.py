"""One call of a model: what it is asked, and how the user's function is made to answer."""

import inspect
from annotationlib import Format
from dataclasses import dataclass

import numpy as np

from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.user_code import UserFunction
from scenebench_assets.world_model import footage


@dataclass(frozen=True)
class Request:
    frame: np.ndarray
    actions: np.ndarray
    seed: int
    instruction: str | None
    wordings: str | None = None
    """The text that `instruction` is the first wording of. Chunks are stored under the whole."""

    def key(self, identity: str) -> str:
        """What a model's chunk is cached under."""
        return digest(
            identity, footage.frame_digest(self.frame), self.actions, self.seed, self.wordings or self.instruction
        )


def first_wording(text: str | None) -> str | None:
    """DROID gives up to three wordings of one instruction, as `a | b | c`, of which any may be blank."""
    if not text or "|" not in text:
        return text
    return next(filter(None, map(str.strip, text.split("|"))), None)


def predicted(named: UserFunction, request: Request, needs_seed: bool = False) -> np.ndarray:
    """One frame for each action. Raises `InputError` for whatever keeps the function from giving them."""
    with named.running() as function:
        # Its annotations may name what is imported only under TYPE_CHECKING.
        parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        offered = {"seed": request.seed, "instruction": request.instruction}
        options = {option: value for option, value in offered.items() if takes_any or option in parameters}
        if needs_seed and "seed" not in options:
            raise InputError(f"several `seeds` are set, and {named.name} has no parameter `seed`")
        try:
            frames = np.array(
                [np.array(one) for one in function(request.frame.copy(), request.actions.copy(), **options)]
            )
        except Exception as error:
            raise InputError(f"{named.name} raised {type(error).__name__}: {error}") from error
    steps = len(request.actions)
    if frames.dtype != np.uint8 or frames.shape[3:] != (3,) or len(frames) not in (steps, steps + 1):
        raise InputError(
            f"{named.name} must return {steps} RGB frames, height × width × 3 of uint8, which the conditioning frame "
            f"may precede. It returned {frames.dtype} of shape {frames.shape}"
        )
    return frames[-steps:]
