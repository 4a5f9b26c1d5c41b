"""What is worked out from a design once, for all the data sets that share it."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

from prestudy.model.model import Layout

if TYPE_CHECKING:
    from prestudy.engines.structure import Structure

Derived = TypeVar("Derived")


class Prepared:
    """An immutable part of a design, which keeps what the engines derive from it."""

    @cached_property
    def _derived(self) -> dict[object, Any]:
        return {}

    def once(self, derive: Callable[[Self], Derived]) -> Derived:
        if derive not in self._derived:
            self._derived[derive] = derive(self)
        return self._derived[derive]


class Designs:
    """A job's. Replications without drawn parts share one layout, and most others its groupings."""

    _last: "Structure | None" = None

    def prepare(self, layout: Layout) -> "Structure":
        if self._last is None or self._last.layout is not layout:
            from prestudy.engines.structure import Structure

            self._last = Structure(layout, self._last.arrangement if self._last else None)
        return self._last
