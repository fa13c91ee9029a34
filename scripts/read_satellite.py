"""The cell-days that the satellite saw."""

from pm25grid.workflow.job import running
from pm25grid.workflow.reading import open_source

with running(snakemake) as job:
    source, files = open_source(job)
    source.read(files, job.grid, job.days).save(job.folder)
