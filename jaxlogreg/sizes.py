"""Numbers of bytes, as people write them."""

import re
from numbers import Real
from typing import Any

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+) *(?:([kmgt])(i?))?b?", re.IGNORECASE)


def bytes_in(size: Any) -> int | None:
    """From a number, or from text in which GB is 10^9 and GiB is 2^30. None for anything else.

    >>> bytes_in("1.5GB"), bytes_in("2 KiB"), bytes_in("lots")
    (1500000000, 2048, None)
    """
    match = _SIZE.fullmatch(f"{size:.0f}" if isinstance(size, Real) else str(size).strip())
    if match is None:
        return None
    number, prefix, is_binary = match.groups("")
    return int(
        float(number) * (1024 if is_binary else 1000) ** " kmgt".index(prefix.lower() or " ")
    )


def in_words(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.0f} MB"
