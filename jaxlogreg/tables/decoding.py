"""From a file's bytes to blocks of UTF-8."""

import codecs
import math
from collections.abc import Iterator
from io import BufferedIOBase

_BLOCK_BYTES = 16 << 20  # Enough for Polars to use every core, and little beside the encoded rows.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def utf8_blocks(file: BufferedIOBase, encoding: str | None, most_bytes: int) -> Iterator[bytes]:
    """The first block that is not ASCII decides the encoding, unless `encoding` names it."""
    decoder = None
    while block := file.read(min(_BLOCK_BYTES, most_bytes)) + file.readline():
        if decoder is None and (encoding or not block.isascii()):
            decoder = codecs.getincrementaldecoder(encoding or _detected(block))()
        if decoder is not None:
            block = decoder.decode(block).removeprefix("\ufeff").encode()
        yield block


def _detected(block: bytes) -> str:
    from charset_normalizer import from_bytes

    # A table does not read like prose, so only validity may count. UTF-16 needs an even length.
    even = block + b"\0" * (len(block) % 2)
    match = from_bytes(even, 1, 1, math.inf, _ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise UnicodeError("it is not UTF-8, UTF-16 or Windows-1252")
    return match.encoding
