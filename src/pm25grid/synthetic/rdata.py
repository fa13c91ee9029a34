"""Writes data frames as R's `save()` does (XDR, version 2). pyreadr's writer turns times into text."""

import gzip
import struct
from pathlib import Path

import numpy as np
import pandas as pd

# R's codes for the types of object, and the flags that go with them.
SYMBOL, PAIR, CHARACTERS, INTEGERS, REALS, STRINGS, LIST, END = 1, 2, 9, 13, 14, 16, 19, 254
IS_OBJECT, HAS_ATTRIBUTES, HAS_TAG, UTF8 = 1 << 8, 1 << 9, 1 << 10, 1 << 15
NA_INTEGER, NA_REAL = -(2**31), 0x7FF00000000007A2


def write_rdata(path: Path, frames: dict[str, pd.DataFrame]) -> None:
    """Columns may be floats, text, categories or zone-less times, which are taken as GMT."""
    header = b"RDX2\nX\n" + _integers(2, 0x040300, 0x020300)
    content = header + _pairs({name: _frame(frame) for name, frame in frames.items()})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content, 1, mtime=0))


def _frame(frame: pd.DataFrame) -> bytes:
    attributes = {
        "names": _strings(*frame.columns),
        "class": _strings("data.frame"),
        "row.names": _vector(INTEGERS, 2, _integers(NA_INTEGER, -len(frame)), {}),
    }
    return _vector(LIST, frame.shape[1], b"".join(_column(frame[name]) for name in frame), attributes)


def _column(column: pd.Series) -> bytes:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = (column.cat.codes.to_numpy() + 1).astype(">i4")
        factor = {"levels": _strings(*column.cat.categories), "class": _strings("factor")}
        return _vector(INTEGERS, len(column), codes.tobytes(), factor)
    if column.dtype.kind == "M":
        seconds = column.to_numpy().astype("datetime64[s]").astype(">f8")
        time = {"class": _strings("POSIXct", "POSIXt"), "tzone": _strings("GMT")}
        return _vector(REALS, len(column), seconds.tobytes(), time)
    if column.dtype.kind == "f":
        bits = np.where(column.isna(), NA_REAL, column.to_numpy(float).view(np.int64))
        return _vector(REALS, len(column), bits.astype(">i8").tobytes(), {})
    return _strings(*column)


def _vector(kind: int, length: int, content: bytes, attributes: dict[str, bytes]) -> bytes:
    flags = kind | (HAS_ATTRIBUTES | IS_OBJECT if attributes else 0)
    return _integers(flags, length) + content + (_pairs(attributes) if attributes else b"")


def _pairs(named: dict[str, bytes]) -> bytes:
    tagged = (_integers(PAIR | HAS_TAG, SYMBOL) + _text(name) + value for name, value in named.items())
    return b"".join(tagged) + _integers(END)


def _strings(*texts: str) -> bytes:
    return _vector(STRINGS, len(texts), b"".join(map(_text, texts)), {})


def _text(text: str) -> bytes:
    return _integers(CHARACTERS | UTF8, len(text.encode())) + text.encode()


def _integers(*values: int) -> bytes:
    return struct.pack(f">{len(values)}i", *values)
