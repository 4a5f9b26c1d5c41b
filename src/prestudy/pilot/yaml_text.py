"""YAML as a person would type it, line by line, so that comments can go between."""

import json
import re
from collections.abc import Mapping
from typing import Any


def as_block(mapping: Mapping[str, Any], indent: str = "  ") -> str:
    """A section with one line for each entry of its subsections."""
    lines = []
    for key, value in mapping.items():
        if not isinstance(value, dict):
            lines.append(f"{indent}{as_text(key)}: {as_flow(value, in_brackets=False)}")
        elif indent != "  ":
            lines.append(f"{indent}{as_text(key)}: {as_flow(value)}")
        elif value:
            lines += [f"{indent}{key}:", as_block(value, indent * 2)]
    return "\n".join(lines)


def as_flow(value: Any, in_brackets: bool = True) -> str:
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{as_text(key)}: {as_flow(item)}" for key, item in value.items()) + "}"
        )
    if isinstance(value, list):
        return "[" + ", ".join(map(as_flow, value)) + "]"
    if isinstance(value, str):
        is_plain = not in_brackets and re.fullmatch(r"\w([\w ~+*/|().,=^-]|:(?=\w))*[\w)]", value)
        return value if is_plain else as_text(value)
    return str(value).removesuffix(".0")


def as_text(text: str) -> str:
    is_plain = re.fullmatch(r"\w[\w.]*", text) and text.lower() != "null"
    return text if is_plain else json.dumps(text, ensure_ascii=False)
