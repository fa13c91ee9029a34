"""`pm25grid demo`."""

import argparse
from contextlib import chdir
from pathlib import Path

from pm25grid.cli.run import add_machine_arguments, show_results
from pm25grid.errors import InputError

# Claims the folder for the demo, and names the config once the world is whole.
MARK = ".pm25grid-demo"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, nargs="?", default=Path("pm25grid-demo"), metavar="DIR")
    add_machine_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    from pm25grid.config.load import load_config
    from pm25grid.synthetic.demo import write_demo
    from pm25grid.workflow.launch import Request, run_workflow

    folder: Path = arguments.folder
    mark = folder / MARK
    if not mark.exists() and folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} holds other files. Name a new or empty folder for the demo.")
    folder.mkdir(parents=True, exist_ok=True)
    mark.touch()
    if not mark.read_text():
        print(f"Generating a small world in {folder}. None of its data is real.", flush=True)
        mark.write_text(write_demo(folder).name)
    with chdir(folder):
        config = load_config(Path(MARK).read_text())
        run_workflow(config, Request(config.years, arguments.cores, arguments.profile, options=arguments.snakemake))
        show_results(config.years, folder)
    return 0
