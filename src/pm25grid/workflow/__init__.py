"""What the Snakefile and its scripts need from Python. Only `launch` and `progress` import Snakemake."""
