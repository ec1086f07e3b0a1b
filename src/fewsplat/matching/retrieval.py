"""Which pictures probably overlap, without matching every pair."""

from collections.abc import Sequence

import numpy as np

from fewsplat.geometry.arrays import Array

_WORDS = 48
_SAMPLES = 6000


def likeness(descriptors: Sequence[Array], seed: int) -> Array:
    """(V, V) similarities, by VLAD over a vocabulary learnt from these very pictures."""
    rng, pool = np.random.default_rng(seed), np.concatenate(descriptors)
    if len(pool) < _WORDS:
        return np.zeros((len(descriptors),) * 2)
    pool = pool[rng.permutation(len(pool))[:_SAMPLES]]
    words = pool[:_WORDS]
    for _ in range(5):
        words = _unit(_members(pool, words) @ pool)
    residuals = []
    for found in descriptors:
        members = _members(found, words)
        residuals.append(_unit(members @ found - members.sum(axis=1, keepdims=True) * words).ravel())
    summaries = _unit(residuals - np.mean(residuals, axis=0))
    return summaries @ summaries.T


def _members(descriptors: Array, words: Array) -> Array:
    """(words, descriptors): 1 where a word is a descriptor's nearest."""
    return ((descriptors @ words.T).argmax(axis=1) == np.arange(len(words))[:, None]).astype(np.float32)


def _unit(rows: Array) -> Array:
    return rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-12)
