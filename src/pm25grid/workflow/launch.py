"""Running the Snakefile from Python."""

import io
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from joblib import cpu_count

from pm25grid.config.load import Config
from pm25grid.errors import InputError
from pm25grid.files import digest, read_json, remove, write_json
from pm25grid.workflow.layout import BUNDLE, LOGS, STATE, WORK, step
from pm25grid.workflow.lock import hold_folder
from pm25grid.workflow.plan import Plan
from pm25grid.workflow.status import Status

Stage = Literal["download", "read", "1", "2", "3", "4", "cube"]
SNAKEMAKE_LOG = LOGS / "snakemake.log"


@dataclass(frozen=True)
class Request:
    years: list[int]
    cores: int | None = None
    profile: str = "local"
    dry_run: bool = False
    from_stage: Stage | None = None
    refetch: bool = False  # download the years' monitors again
    download_only: bool = False
    options: Sequence[str] = ()  # passed to Snakemake


def run_workflow(config: Config, request: Request) -> int:
    """Build the requested years in the working directory, and return how many steps that took.

    Raises InputError with each failed step's cause and log, after finishing all that does not depend on it.
    """
    plan = Plan(config)
    if not request.dry_run:
        hold_folder(Path.cwd())
    plan.check_inputs(request.years)
    forced = [path for year in request.years for path in _forced_steps(plan, str(year), request)]
    # Snakemake cannot see a change once its own records are deleted; the steps' records can.
    if not request.download_only and not (request.dry_run and Path(".snakemake/metadata").exists()):
        forced += Status(plan).outdated_steps(request.years)
    try:
        steps = _snakemake(config, request, forced)
    except InputError:
        if not (request.dry_run or request.download_only):
            _report_what_there_is(config, request)
        raise
    if not request.dry_run:
        _remove_unused_chunks(plan, request.years)
    return steps


def _forced_steps(plan: Plan, year: str, request: Request) -> list[str]:
    """The year's own steps at `from_stage`; all that follows them reruns by itself."""
    own = f"{WORK / year}/"
    downloads = [path for path in plan.downloads(int(year)) if path.startswith(own)]
    reading = [path for path in plan.sources(year) if path.startswith(own)]
    stage2, stage3 = plan.stage2(year, "fit_aod"), [step(f"{year}/fit"), step(f"{year}/validate")]
    first_steps = {
        None: [],
        "download": downloads + reading,
        "read": reading,
        "1": [step(f"{year}/impute"), *stage2],
        "2": stage2 + stage3,
        "3": stage3,
        "4": [step(f"{year}/reconstruct/{chunk}") for chunk in plan.chunks(year)],
        "cube": [step(f"{year}/assemble")],
    }
    if not request.refetch:
        return first_steps[request.from_stage]
    revisable = [path for path in downloads if "/downloads/monitors/" in path or _provisional(path)]
    if not revisable:
        raise InputError(f"No monitor source of {year} is downloaded, so there is nothing to fetch again.")
    return first_steps[request.from_stage] + revisable


def _provisional(download: str) -> bool:
    """Whether the step that read this download found preliminary data, such as the latest ERA5."""
    provenance = Path(download.replace("/downloads/", "/")).with_name("provenance.json")
    return provenance.exists() and read_json(provenance)["provisional"]


def _snakemake(config: Config, request: Request, forced: list[str]) -> int:
    _use_writable_caches()
    from snakemake.cli import args_to_api, parse_args
    from snakemake.logging import logger

    from pm25grid.workflow.progress import Progress

    with redirect_stderr(io.StringIO()) as complaint:
        try:
            parser, parsed = parse_args(_arguments(config, request, forced))
        except SystemExit:
            raise InputError(complaint.getvalue().strip().rpartition("\n")[2]) from None
    if parsed.executor in (None, "local"):
        # The limit spares a cluster's scheduler, and its timer would hold up the exit by up to a second.
        parsed.max_jobs_per_timespan = None
    progress = Progress(sys.stdout, parsed.dryrun)
    logger.addFilter(progress)
    LOGS.mkdir(parents=True, exist_ok=True)
    try:
        with (
            SNAKEMAKE_LOG.open("a", buffering=1) as log,
            redirect_stderr(log),
            redirect_stdout(log if parsed.dryrun else sys.stdout),
        ):
            succeeded = args_to_api(parsed, parser)
    finally:
        progress.stopped.set()
        logger.removeFilter(progress)
    if not succeeded:
        causes = list(progress.failures.values()) or [*progress.errors[:1], f"  Log: {SNAKEMAKE_LOG}"]
        raise InputError("\n".join(causes))
    return progress.steps


def _arguments(config: Config, request: Request, forced: list[str]) -> list[str]:
    # Cluster jobs read the config again when they start, so they get a copy that no edit reaches.
    written = config.written | {"only_years": request.years, "refetch": request.refetch}
    snapshot = STATE / "configs" / f"{digest(str(written))}.json"
    write_json(snapshot, written)
    bundled = BUNDLE / "workflow" / "profiles" / request.profile
    # Snakemake's `all` counts the whole node, even inside a batch job that was given part of it.
    cores = request.cores or (cpu_count() if request.profile == "local" else None)
    return [
        "downloads" if request.download_only else "all",
        *("--snakefile", str(BUNDLE / "Snakefile"), "--configfile", str(snapshot.absolute())),
        *("--profile", str(bundled) if bundled.is_dir() else request.profile),
        *(["--forcerun", *dict.fromkeys(forced)] if forced else []),
        *(["--cores", str(cores)] if cores else []),
        *(["--slurm-status-command", "squeue"] if request.profile == "slurm" and _no_accounting() else []),
        *(["--dry-run"] if request.dry_run else []),
        *("--nolock", "--rerun-incomplete", "--keep-going", "--nocolor"),
        *request.options,
    ]


def _no_accounting() -> bool:
    """Without an accounting database `sacct` fails, and the executor would wait for ever."""
    if not shutil.which("sbatch"):
        raise InputError("`--profile slurm` needs Slurm's `sbatch`. Run it on the cluster's login node.")
    return not shutil.which("sacct") or subprocess.run(["sacct", "-nX"], capture_output=True).returncode != 0


def _report_what_there_is(config: Config, request: Request) -> None:
    """After a failure, the report must show the years that were built and mark those that are stale."""
    if any(WORK.glob("*/install/files.json")):
        with suppress(InputError):  # the first failure is the one to show
            _snakemake(config, Request([], request.cores, options=["--allowed-rules", "all", "report"]), [])


def _remove_unused_chunks(plan: Plan, years: list[int]) -> None:
    for year in years:
        for folder in (*WORK.glob(f"{year}/fill_aod/*"), *WORK.glob(f"{year}/reconstruct/*")):
            if folder.name not in plan.chunks(year):
                remove(folder)


def _use_writable_caches() -> None:
    """Snakemake and Matplotlib keep files under the home folder, which a cluster may not let jobs write."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    with suppress(OSError):
        (cache / "snakemake").mkdir(parents=True, exist_ok=True)
        if os.access(cache / "snakemake", os.W_OK):
            return
    os.environ["XDG_CACHE_HOME"] = os.environ["MPLCONFIGDIR"] = str((STATE / "cache").absolute())
