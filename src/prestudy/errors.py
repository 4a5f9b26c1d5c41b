"""The two ways in which prestudy stops: bad input (exit status 2) and a failed run (1)."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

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
    """Say that `name` is no valid `what`, with the nearest valid name and the choices."""
    choices = list(valid)
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    message = f"unknown {what} '{name}'."
    if nearest:
        message += f" Did you mean '{by_folded[nearest[0]]}'?"
    if not choices:
        return f"{message} None is defined."
    shown = ", ".join(choices[:40]) + (", ..." if len(choices) > 40 else "")
    return f"{message} Choose from: {shown}"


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
