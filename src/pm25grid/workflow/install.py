"""Putting a finished year in `results/`, one whole file at a time."""

import os
import shutil
from pathlib import Path

from pm25grid.files import writing


def install(built: Path, target: Path, previous: list[str]) -> dict[str, int]:
    """Replace the files of `target` by those of `built`, and return their sizes by name.

    Files of the `previous` build that this one lacks are removed; the user's own files are left.
    """
    sizes = {}
    # The cube goes last, so a new cube always stands beside its own tables.
    for file in sorted(built.iterdir(), key=lambda file: (file.name == f"pm25_{target.name}.nc", file.name)):
        with writing(target / file.name) as partial:
            try:
                os.link(file, partial)
            except OSError:  # another file system, or one without links
                shutil.copyfile(file, partial)
        sizes[file.name] = file.stat().st_size
    for name in set(previous) - set(sizes):
        (target / name).unlink(missing_ok=True)
    return sizes
