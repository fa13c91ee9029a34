# A Slurm cluster. Set the account, partition and limits under `compute` in the config.
executor: slurm
jobs: 100
local-cores: 2
retries: 2
latency-wait: 60
slurm-jobname-prefix: pm25grid
slurm-logdir: results/logs/slurm
slurm-init-seconds-before-status-checks: 10
# The executor leaves a pre-empted job to Slurm.
slurm-requeue: true
nolock: true
rerun-incomplete: true
keep-going: true
scheduler: greedy
rerun-triggers: [mtime, params, input]
