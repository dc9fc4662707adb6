"""The most similar pairs of windows that are told to do different things."""

import numpy as np
import pandas as pd

from scenebench_assets.audit.shortcuts.verbs import verb, words

_BLOCK = 512


def candidates(windows: pd.DataFrame) -> pd.DataFrame:
    """The windows that could be in a pair, with their `verb`, and `wording`: L1 without case and punctuation."""
    texts = [words(text) for text in windows["l1"].fillna("")]
    worded = windows.assign(verb=pd.Series(map(verb, texts), windows.index, "str"), wording=list(map(" ".join, texts)))
    worded = worded.dropna(subset="verb")
    variety = worded.groupby(["source", "verb"])[["episode_index", "wording"]].transform("nunique")
    return worded[(variety > 1).all(axis=1)]


def most_similar(windows: pd.DataFrame, vectors: np.ndarray, count: int) -> pd.DataFrame:
    """Row numbers `a` < `b` and cosine `similarity` of the best pairs among `candidates`, given unit vectors.

    The search is exact. It goes block by block, so memory grows with the windows and not with the pairs.
    """
    episodes, wordings = windows["episode_index"].to_numpy(), pd.factorize(windows["wording"])[0]
    best = pd.DataFrame({"a": np.empty(0, int), "b": np.empty(0, int), "similarity": np.empty(0)})
    for group in windows.groupby(["source", "verb"]).indices.values():
        members = vectors[group]
        for start in range(0, len(group), _BLOCK):
            a, b = group[start : start + _BLOCK, None], group[None, start:]
            # Rounded, so that the last bits of another machine's arithmetic rarely change the order.
            scores = np.round(members[start : start + _BLOCK] @ members[start:].T, 5)
            bar = best["similarity"].iloc[-1] if len(best) == count else -np.inf
            rows, columns = np.nonzero(
                (scores >= bar) & (a < b) & (episodes[a] != episodes[b]) & (wordings[a] != wordings[b])
            )
            top = np.argsort(-scores[rows, columns], kind="stable")[:count]
            rows, columns = rows[top], columns[top]
            if len(top):
                found = pd.DataFrame({"a": a[rows, 0], "b": b[0, columns], "similarity": scores[rows, columns]})
                best = pd.concat([best, found]).sort_values(["similarity", "a", "b"], ascending=[False, True, True])
                best = best[:count]
    return best.assign(similarity=best["similarity"].round(5).clip(-1, 1)).reset_index(drop=True)
