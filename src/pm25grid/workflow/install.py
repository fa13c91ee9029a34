"""Putting a finished year in `results/`, one whole file at a time."""

import os
import shutil
from pathlib import Path
from typing import Any

from pm25grid.files import checksum, writing


def install(built: Path, target: Path, previous: list[str]) -> dict[str, dict[str, Any]]:
    """Replace the files of `target` by those of `built`, and describe each for `is_altered`.

    Files of the `previous` build that this one lacks are removed; the user's own files are left.
    """
    listing = {}
    # The cube goes last, so a new cube always stands beside its own tables.
    for file in sorted(built.iterdir(), key=lambda file: (file.name == f"pm25_{target.name}.nc", file.name)):
        with writing(target / file.name) as partial:
            try:
                os.link(file, partial)
            except OSError:  # another file system, or one without links
                shutil.copyfile(file, partial)
        status = (target / file.name).stat()
        listing[file.name] = {"size": status.st_size, "modified": status.st_mtime_ns, "sha256": checksum(file)}
    for name in set(previous) - set(listing):
        (target / name).unlink(missing_ok=True)
    return listing


def is_altered(path: Path, listed: dict[str, Any]) -> bool:
    """A file with another time is read, as a copy of a project has new times and the same content."""
    if not path.exists() or path.stat().st_size != listed["size"]:
        return True
    return path.stat().st_mtime_ns != listed["modified"] and checksum(path) != listed["sha256"]
