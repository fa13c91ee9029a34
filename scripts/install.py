"""Put a finished year in `results/`."""

from pm25grid.files import read_json, write_json
from pm25grid.workflow.install import install
from pm25grid.workflow.job import running
from pm25grid.workflow.layout import RESULTS, WORK

with running(snakemake) as job:
    year = snakemake.wildcards.year
    listing = WORK / year / "install" / "files.json"
    previous = list(read_json(listing)) if listing.exists() else []
    write_json(job.folder / listing.name, install(job.input("built") / "results", RESULTS / year, previous))
