"""One run at a time in a folder, and a clean start after a killed one."""

import fcntl
import logging
import os
import shutil
import subprocess
import time
from functools import cache
from pathlib import Path
from typing import IO

from pm25grid.errors import InputError
from pm25grid.files import PARTIAL_PREFIX, remove, writing
from pm25grid.workflow.job import RUN_FILE, RUN_VARIABLE
from pm25grid.workflow.layout import RESULTS, STATE

logger = logging.getLogger(__name__)

SLURM_MARK = STATE / "used-slurm"
SLURM_PREFIX = "pm25grid"  # of our jobs' names; the Slurm profile sets it


@cache
def hold_folder(folder: Path) -> IO[str]:
    """Lock until this process ends, however it ends: the system releases the lock."""
    (folder / STATE).mkdir(parents=True, exist_ok=True)
    lock = (folder / STATE / "lock").open("w")
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        raise InputError(f"Another run is using {folder}. Wait for it, or stop it and try again.") from None
    return lock


def begin_run(on_slurm: bool) -> None:
    """Take the folder, stop the jobs that a killed run left behind, and delete their partial files."""
    hold_folder(Path.cwd())
    previous = int(RUN_FILE.read_text()) if RUN_FILE.exists() else 0
    os.environ[RUN_VARIABLE] = f"{previous + 1:012d}"
    with writing(RUN_FILE) as partial:
        partial.write_text(os.environ[RUN_VARIABLE])
    if SLURM_MARK.exists() and shutil.which("squeue"):
        _cancel_slurm_jobs()
    if on_slurm:
        SLURM_MARK.touch()
    for folder, subfolders, names in os.walk(RESULTS):
        for name in [name for name in subfolders + names if name.startswith(PARTIAL_PREFIX)]:
            remove(Path(folder, name))
        if Path(folder) == RESULTS and "release" in subfolders:
            subfolders.remove("release")


def _cancel_slurm_jobs() -> None:
    if jobs := _slurm_jobs():
        logger.info("Cancelling %d Slurm jobs left by an earlier run", len(jobs))
        subprocess.run(["scancel", *jobs], check=False, capture_output=True)
    deadline = time.monotonic() + 600
    while jobs and (jobs := _slurm_jobs()):
        if time.monotonic() > deadline:
            raise InputError(f"Slurm jobs {', '.join(jobs)} of an earlier run do not end. See `squeue --me`.")
        time.sleep(1)


def _slurm_jobs() -> list[str]:
    listing = subprocess.run(["squeue", "--me", "-h", "-o", "%i|%j|%Z"], capture_output=True, text=True)
    rows = [line.split("|", 2) for line in listing.stdout.splitlines()]
    return [
        number
        for number, name, folder in rows
        if name.startswith(f"{SLURM_PREFIX}_") and Path(folder).resolve() == Path.cwd()
    ]
