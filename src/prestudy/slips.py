"""Telling a slip of typing from another name, so that no suggestion changes the user's question."""

import re
from collections.abc import Iterable

# Letters that a word needs before a change within it, or at its end, is hardly another word.
_SHORTEST_WORD, _SHORTEST_AT_END = 3, 5
# As in agec and scorez, a centred or standardised variable.
_SUFFIXES = "cz"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")


def intended(typed: str, choices: Iterable[str]) -> str | None:
    """The choice of which `typed` is a slip, if there is just one."""
    slips = [choice for choice in dict.fromkeys(choices) if is_slip(typed, choice)]
    found = [choice for choice in slips if choice.lower() == typed.lower()] or slips
    return found[0] if len(found) == 1 else None


def is_slip(typed: str, name: str) -> bool:
    """Whether they differ only in case, an underscore, or one swapped, missing or extra letter.

    A replaced letter is no slip (armb, armc), nor is another number (time2, time12) or a letter
    in front (typical, atypical).
    """
    wrong, right = typed.lower(), name.lower()
    if wrong == right:
        return True
    if re.findall(r"\d+", wrong) != re.findall(r"\d+", right):
        return False
    shorter, longer = sorted((wrong, right), key=len)
    at = next((at for at, letter in enumerate(shorter) if letter != longer[at]), len(shorter))
    if len(shorter) == len(longer):
        swapped = right[:at] + right[at : at + 2][::-1] + right[at + 2 :]
        return wrong == swapped and any(w.start() <= at < w.end() - 1 for w in _long_words(name))
    if longer[:at] + longer[at + 1 :] != shorter:
        return False
    letter, is_missing = longer[at], longer == right
    if not letter.isalpha():
        return letter in "_ "
    for word in _long_words(name):
        if word.start() < at < word.end() - is_missing:
            return True
        if at == word.end() - is_missing:
            is_long = len(word[0]) >= _SHORTEST_AT_END and letter not in _SUFFIXES
            return is_long or letter in ("s", longer[at - 1])
    return False


def _long_words(name: str) -> list[re.Match[str]]:
    """Not codes or numerals, such as ABBA and iii, in which every letter counts."""
    return [
        word
        for word in _WORD.finditer(name)
        if len(word[0]) >= _SHORTEST_WORD and not word[0].isupper() and word[0].strip("ivx")
    ]
