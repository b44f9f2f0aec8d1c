"""Help with a mistyped name."""

from collections.abc import Iterable
from difflib import get_close_matches

_LISTED = 30


def nearest(name: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the closest choice, or else lists them."""
    folded = {choice.casefold(): choice for choice in choices}
    if matches := get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[matches[0]]!r}?"
    listed = ", ".join(map(repr, list(folded.values())[:_LISTED]))
    return f"The choices are {listed}{', ...' if len(folded) > _LISTED else '.'}"
