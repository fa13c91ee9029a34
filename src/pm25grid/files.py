"""Writing files so that nothing partial has a final name, and identifying their contents."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PARTIAL_PREFIX = ".partial-"


@contextmanager
def writing(target: Path | str) -> Iterator[Path]:
    """Yield a path beside `target` to fill with a file or folder; it takes the name only on success."""
    target = Path(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield partial
        if partial.is_dir():
            remove(target)
        else:
            # Network file systems report a full disk only when the data is flushed.
            with partial.open("rb") as written:
                os.fsync(written.fileno())
        partial.replace(target)
    finally:
        remove(partial)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(target: Path | str, content: Any) -> None:
    with writing(target) as partial:
        partial.write_text(json.dumps(content, indent=1, default=str), encoding="utf-8")


def read_json(path: Path | str) -> Any:
    return json.loads(Path(path).read_bytes())


def checksum(path: Path | str) -> str:
    """The SHA-256 of a file's bytes."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(content: Any) -> str:
    """A short fingerprint of plain values that does not depend on the order of keys."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:16]
