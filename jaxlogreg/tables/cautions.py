"""What users are warned of about their rows."""

from collections import Counter

from jaxlogreg.tables.encoder import Encoder
from jaxlogreg.tables.numeric import Number
from jaxlogreg.text import counted


def about_unlabelled(count: int, target: str) -> list[str]:
    message = f"Left out {counted(count, 'row')} with no value for the target {target!r}."
    return [message] if count else []


def about_unseen(encoder: Encoder, unseen: Counter[str]) -> list[str]:
    return [
        f"In {counted(unseen[column.name], 'row')}, column {column.name!r} has "
        + (
            "no value, as no training row had. It is filled with the mean."
            if isinstance(column, Number)
            else "a level that was unseen in training. It counts as an average level."
        )
        for column in encoder.columns
        if unseen[column.name]
    ]
