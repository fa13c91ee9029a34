"""One monitor source's daily means for a year."""

from pm25grid.workflow.job import running
from pm25grid.workflow.reading import open_source

with running(snakemake) as job:
    source, files = open_source(job)
    source.read(files, job.grid, job.days).save(job.folder)
