# snakemake --profile slurm
# docs/studies.md says what to edit for your cluster. With compute.device: cuda, each job that uses torch asks for a GPU.
executor: slurm
jobs: 50
# A job that is preempted, cancelled or out of time is submitted again, and continues from its saved state.
retries: 3
latency-wait: 60
# Data preparation, memories, aggregation and the report are short, and run where snakemake does.
local-cores: 2

# The retries above take the place of Slurm's own, so that no job runs twice.
slurm-no-requeue: true
# This works without accounting. If your cluster has it, delete this line, and name your account below.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5

# Minutes and megabytes. Each new attempt asks for more.
default-resources:
  # slurm_account: my-project
  # slurm_partition: gpu
  runtime: 30 * attempt
  mem_mb: 3000 * attempt

set-resources:
  train_task:
    # gpu_model: a100
    runtime: 120 * attempt
  train_stream:
    runtime: 120 * attempt
  ddpo_refine:
    runtime: 120 * attempt
  evaluate:
    runtime: 60 * attempt
