"""Options of the form NAME=VALUE."""

import csv
from collections.abc import Iterable

from prestudy.errors import InputError


def assignments(option: str, given: Iterable[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in given:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise InputError(f"'{text}' needs the form NAME=VALUE", place=option)
        if name in values:
            raise InputError(f"'{name}' is given twice", place=option)
        values[name] = value
    return values


def comma_separated(text: str) -> list[str]:
    """An item that holds a comma goes in double quotes."""
    return [
        item.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for item in row
    ]
