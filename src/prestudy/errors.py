"""The two ways in which prestudy stops: bad input (exit status 2) and a failed run (1)."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from prestudy.slips import intended

Key = tuple[str | int, ...]


class InputError(ValueError):
    """Something that the user must change. `key` is its path in the study file, where known."""

    def __init__(self, problem: str, key: Key = (), place: str = "") -> None:
        super().__init__(problem, key, place)
        self.problem = problem
        self.key = key
        self.place = place

    def __str__(self) -> str:
        parts = (self.place, ".".join(map(str, self.key)), self.problem)
        return ": ".join(part for part in parts if part)


class RunError(RuntimeError):
    """The input was valid, but the work could not be finished."""


def unknown_name(what: str, name: str, valid: Iterable[str]) -> str:
    """Say that `name` is no valid `what`, with the choices, and the one that it is a slip for."""
    choices = list(valid)
    meant = intended(name, choices)
    return unknown_with_advice(what, name, choices, f"Did you mean '{meant}'?" if meant else "")


def unknown_with_advice(what: str, name: str, valid: Collection[str], advice: str) -> str:
    choices = f"Choose from: {listed(valid)}" if valid else "None is defined."
    return " ".join(filter(None, (f"unknown {what} '{name}'.", advice, choices)))


def listed(names: Collection[str]) -> str:
    return ", ".join(list(names)[:40]) + (", ..." if len(names) > 40 else "")


def require(holds: bool, problem: str, *key: str | int) -> None:
    if not holds:
        raise InputError(problem, key)


def require_known(what: str, name: str, valid: Collection[str], *key: str | int) -> None:
    if name not in valid:
        raise InputError(unknown_name(what, name, valid), key)


@contextmanager
def at_key(*key: str) -> Iterator[None]:
    """Put `key` in front of the key of any input error."""
    try:
        yield
    except InputError as error:
        raise InputError(error.problem, (*key, *error.key)) from None
