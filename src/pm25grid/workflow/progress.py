"""Snakemake's events as a few lines for the terminal."""

import logging
import shutil
import threading
import time
from pathlib import Path
from typing import Any, TextIO

from snakemake_interface_logger_plugins.common import LogEvent

from pm25grid.workflow.job import ERROR_MARK
from pm25grid.workflow.layout import LOGS

TITLES = {
    "download": "download",
    "grid": "build the grid",
    "read_monitors": "read",
    "read_predictor": "read",
    "read_satellite": "read",
    "clean": "clean the monitors",
    "surroundings": "average land use over wider radii",
    "impute": "stage 1, impute PM2.5 from PM10",
    "fit_aod": "stage 2, fit AOD",
    "fill_aod": "stage 2, fill AOD",
    "fit": "stage 3, fit",
    "validate": "stage 3, validate",
    "reconstruct": "stage 4, predict",
    "assemble": "write the cube",
    "install": "put the results in place",
    "report": "write the report",
}
QUIET_SECONDS = 20


class Progress(logging.Filter):
    """Watches Snakemake's logger and lets every record through to its own log."""

    def __init__(self, terminal: TextIO, dry_run: bool) -> None:
        super().__init__()
        self.terminal, self.dry_run = terminal, dry_run
        self.steps = self.done = 0
        self.running: dict[int, tuple[str, Path, float]] = {}
        self.failures: dict[int, str] = {}
        self.errors: list[str] = []
        self.last_line = time.monotonic()
        self.stopped = threading.Event()
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def filter(self, record: Any) -> bool:
        event = getattr(record, "event", None)
        if event == LogEvent.RUN_INFO:
            self.steps = sum(count for rule, count in record.stats.items() if rule in TITLES)
        elif event == LogEvent.JOB_INFO and record.rule_name in TITLES:
            self._start(record)
        elif event == LogEvent.JOB_FINISHED and record.job_id in self.running:
            title, _, start = self.running.pop(record.job_id)
            self.failures.pop(record.job_id, None)
            self.done += 1
            self._say(f"[{self.done}/{self.steps}] {title} ({time.monotonic() - start:.0f} s)")
        elif event == LogEvent.JOB_ERROR:
            self._fail(record.jobid)
        elif event == LogEvent.GROUP_ERROR:
            members = [job["jobid"] for job in record.job_error_info if job["jobid"] in self.running]
            for member in [job for job in members if _stated_error(self.running[job][1])] or members[:1]:
                self._fail(member)
            self.running = {job: entry for job, entry in self.running.items() if job not in members}
        elif record.levelno >= logging.ERROR:
            self.errors.append(record.getMessage().removeprefix("WorkflowError:").strip())
        return True

    def _start(self, record: Any) -> None:
        wildcards = record.wildcards
        year = wildcards.get("year") or wildcards.get("scope", "static")
        detail = wildcards.get("name") or wildcards.get("chunk", "").replace("_", " to ")
        title = f"{'' if year == 'static' else year} {TITLES[record.rule_name]} {detail}".strip()
        if self.dry_run:
            self._say(f"{title}  ({_brief(record.reason)})")
        else:
            log = str(record.log[0])
            self.running[record.jobid] = title, Path(log[log.index(str(LOGS)) :]), time.monotonic()

    def _fail(self, job: int) -> None:
        if job in self.running:
            title, log, _ = self.running.pop(job)
            self._say(f"Failed: {title}")
            self.failures[job] = f"{title}: {_stated_error(log) or _unstated_error()}\n  Log: {log}"

    def _keep_alive(self) -> None:
        while not self.stopped.wait(1):
            if time.monotonic() - self.last_line > QUIET_SECONDS:
                for title, log, start in list(self.running.values())[:4]:
                    latest = _read(log).strip().rpartition("\n")[2][9:100] or "waiting"
                    self._say(f"  ... {title}, {time.monotonic() - start:.0f} s: {latest}")

    def _say(self, line: str) -> None:
        self.last_line = time.monotonic()
        print(line, file=self.terminal, flush=True)


def _brief(reason: str) -> str:
    """Snakemake's reasons without their lists of files and values."""
    known = {
        "Forced": "asked for",
        "Params have changed": "its settings, data or code changed",
        "Input files updated by another job": "follows an earlier step",
        "Missing output": "not built yet",
    }
    return next((short for text, short in known.items() if text in reason), reason.partition(":")[0].lower())


def _read(log: Path) -> str:
    try:
        return log.read_text(errors="replace")
    except OSError:
        return ""


def _stated_error(log: Path) -> str:
    _, mark, message = f"\n{_read(log)}".rpartition(f"\n{ERROR_MARK}")
    return message.strip() if mark else ""


def _unstated_error() -> str:
    if shutil.disk_usage(".").free < 10_000_000:
        return "The disk is full. Free some space and run the same command again."
    return "It ended without a message, as when it is killed for lack of memory or time. Run it again."
