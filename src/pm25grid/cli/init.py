"""`pm25grid init`."""

import argparse
from pathlib import Path

from pm25grid.errors import InputError
from pm25grid.files import writing
from pm25grid.workflow.layout import BUNDLE

TEMPLATES = {"gb": "gb.yaml", "paper": "paper.yaml", "tables": "tables.yaml"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument(
        "--template",
        choices=list(TEMPLATES),
        default="gb",
        help="Great Britain from the providers (default), the published study, or your own tables",
    )


def main(arguments: argparse.Namespace) -> int:
    target = arguments.folder / "config.yaml"
    if target.exists():
        raise InputError(f"{target} already exists. Move it away, or name another folder.")
    with writing(target) as partial:
        partial.write_bytes((BUNDLE / "config" / TEMPLATES[arguments.template]).read_bytes())
    print(f"Wrote {target}. Edit it, then in {arguments.folder}:")
    print("  pm25grid check config.yaml\n  pm25grid run config.yaml")
    return 0
