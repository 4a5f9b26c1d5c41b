"""Random numbers as a pure function of (seed, replication, stream name, key).

A key identifies a unit or a row whatever else the design holds. So cells share their random
numbers, and a smaller sample is part of a larger one.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from prestudy.arrays import Floats

Keys = NDArray[np.uint64]

_GOLDEN, _LAST_SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(31)
_ROUNDS = (
    (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)),
    (np.uint64(27), np.uint64(0x94D049BB133111EB)),
)


def text_key(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def combine(keys: Keys | int, more: np.ndarray) -> Keys:
    """A key for each pair; the order of the two matters."""
    return _scramble(np.asarray(keys, dtype=np.uint64) ^ _scramble(more.astype(np.uint64)))


def _scramble(values: Keys) -> Keys:
    """The output function of SplitMix64 (Steele, Lea & Flood 2014), a bijection."""
    values = values * _GOLDEN
    values += _GOLDEN
    for shift, factor in _ROUNDS:
        values ^= values >> shift
        values *= factor
    values ^= values >> _LAST_SHIFT
    return values


@dataclass(frozen=True)
class Streams:
    seed: int
    # Several replications make a batch: what is drawn has a first axis for them.
    rep: int | tuple[int, ...]

    def uniforms(self, name: str, keys: np.ndarray) -> Floats:
        """One for each key, strictly between 0 and 1."""
        return self.uniforms_of_each([name], keys)[..., 0, :]

    def uniforms_of_each(self, names: Sequence[str], keys: np.ndarray) -> Floats:
        """A row for each stream."""
        reps, sets = np.ravel(self.rep).tolist(), np.shape(self.rep)
        streams = np.array([self._key(rep, name) for rep in reps for name in names], np.uint64)
        bits = combine(streams.reshape(*sets, len(names), 1), keys)
        bits >>= np.uint64(12)
        return (bits.view(np.int64) + 0.5) * 2.0**-52

    def seed_for(self, name: str) -> int:
        """For a library that has its own generator. Of one replication."""
        return self._key(self.rep, name) % 2**31

    def _key(self, rep: object, name: str) -> int:
        return text_key(f"{self.seed} {rep} {name}")
