"""Make the random numbers of a program repeatable."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np


class _IndependentStreams(ModuleType):
    """Gives each unseeded scikit-learn estimator its own generator, instead of NumPy's global one.

    Otherwise a fit on later rows that draws more numbers would change every fit that follows it.
    """

    @property
    def _rand(self) -> np.random.RandomState:
        if not sys._getframe(1).f_globals["__name__"].startswith("sklearn."):
            return vars(self)["_rand"]  # type: ignore[no-any-return]  # SciPy keeps a reference
        return np.random.RandomState(np.random.SeedSequence().generate_state(1))


def fix_seeds() -> None:
    """Seed the global generators, and the entropy that an unseeded `default_rng()` draws."""
    random.seed(0)
    np.random.seed(0)
    np.random.bit_generator.randbits = random.Random(0).getrandbits  # type: ignore[attr-defined]
    np.random.mtrand.__class__ = _IndependentStreams
    if torch := sys.modules.get("torch"):
        torch.manual_seed(0)


@contextmanager
def preserve_random_state() -> Iterator[None]:
    """Undo `fix_seeds` on exit."""
    module: Any = np.random.bit_generator
    states = random.getstate(), np.random.get_state(), module.randbits
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        module.randbits, np.random.mtrand.__class__ = states[2], ModuleType
