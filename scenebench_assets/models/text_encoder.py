"""A Hugging Face tokenizer, and the T5 encoder that goes with it."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from scenebench_assets.core.errors import InputError
from scenebench_assets.models.pretrained import load_error, load_model, state_of


def _tokenizer(name: str) -> Any:
    return _load_tokenizer(name, state_of(name))


@functools.lru_cache(1)
def _load_tokenizer(name: str, _state: tuple[str, ...]) -> Any:
    import transformers

    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise load_error(name, "the tokenizer", error) from error
    # A folder with a model and no vocabulary loads as a tokenizer that knows no word.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError("the tokenizer has no vocabulary")
    return tokenizer


def count_tokens(tokenizer: str, texts: Sequence[str]) -> list[int]:
    """With the end-of-text token, and with nothing cut."""
    return [len(ids) for ids in _tokenizer(tokenizer)(list(texts), truncation=False, verbose=False)["input_ids"]]


def encode(encoder: str, tokenizer: str, text: str, max_tokens: int) -> np.ndarray:
    """The last hidden state of each token, in float32, without padding."""
    import torch

    model = load_model("AutoModelForTextEncoding", encoder, "the text encoder")
    ids = _tokenizer(tokenizer)(text, truncation=True, max_length=max_tokens, return_tensors="pt")["input_ids"]
    with torch.inference_mode():
        return model(input_ids=ids.to(model.device)).last_hidden_state[0].cpu().numpy()
