"""Small pieces of English."""

import re


def counted(count: int, noun: str) -> str:
    plural = re.sub("y$", "ie", noun) + "s"
    return f"{count:,} {noun if count == 1 else plural}"
