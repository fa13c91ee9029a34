"""The checked config, and the functions that rules are declared with."""

from contextlib import contextmanager

from snakemake.exceptions import WorkflowError

from pm25grid.config.load import resolve_config
from pm25grid.errors import InputError
from pm25grid.workflow.layout import REPORT, benchmark_of, log_of, step
from pm25grid.workflow.lock import begin_run
from pm25grid.workflow.plan import STATIC, Plan
from pm25grid.workflow.sizing import Sizing
from pm25grid.workflow.status import Status, forget_altered


@contextmanager
def plain_errors():
    try:
        yield
    except InputError as error:
        raise WorkflowError(str(error)) from None


with plain_errors():
    written = dict(config)
    only_years = written.pop("only_years", None)
    REFETCH = written.pop("refetch", False)
    plan = Plan(resolve_config(written))
    YEARS = plan.config.select_years(only_years)
    if workflow.is_main_process:
        plan.check_inputs(YEARS)
        forget_altered(YEARS)

sizing = Sizing(plan)
GRID = step("static/grid")


wildcard_constraints:
    year=r"\d{4}",
    scope=r"\d{4}|static",
    section="grid|monitors|predictors",
    name=r"[\w-]+",
    chunk=r"[\d_-]+",


def recipe(rule):
    """The settings, data and code that decide a step's result. A change reruns it."""
    return lambda wildcards: plan.recipe(rule, dict(wildcards.items()))


def context(rule, **more):
    """Snakemake does not watch a parameter whose function takes `output`, so a change reruns nothing."""
    return lambda wildcards, output: plan.context(rule, dict(wildcards.items())) | more


def threads_of(rule):
    def threads(wildcards):
        on_one_machine = workflow.is_main_process and not workflow.non_local_exec
        return sizing.threads(rule, workflow.cores if on_one_machine else None, YEARS)

    return threads


def needs(rule):
    """Memory and time follow the grid's size, and double on each retry."""

    def scope(wildcards):
        return wildcards.get("year") or wildcards.get("scope") or STATIC

    slurm = {"slurm_account": sizing.compute.account, "slurm_partition": sizing.compute.partition}
    return {
        "mem_mb": lambda wildcards, input, attempt: sizing.memory_mb(rule, scope(wildcards), attempt),
        "runtime": lambda wildcards, input, attempt: sizing.minutes(rule, scope(wildcards), attempt),
    } | {name: value for name, value in slurm.items() if value}
