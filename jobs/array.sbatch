#!/usr/bin/env bash
# A Slurm job array that writes one store, each task taking its own share of the corpus.
#
#   job=$(sbatch --parsable --array=0-31 --gpus-per-task=1 jobs/array.sbatch SOURCE -o STORE [...])
#   sbatch --dependency=afterok:$job --wrap 'vidgraph compact STORE'
#
# Submit from a shell in which `vidgraph` is on the PATH. Submit again, with an array of any size,
# to do what is left. To repeat only some tasks of an array of 32: SHARDS=32 sbatch --array=3,7 ...
# Bad videos do not fail a task: `vidgraph info STORE --failures` lists them.
#SBATCH --job-name=vidgraph
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:TERM@120
set -euo pipefail

task=${SLURM_ARRAY_TASK_ID:?submit this with --array}
if [[ -z ${SHARDS:-} ]]; then
  if (( SLURM_ARRAY_TASK_MAX - SLURM_ARRAY_TASK_MIN + 1 != SLURM_ARRAY_TASK_COUNT )); then
    echo "The array has gaps: set SHARDS to the number of shares, and count tasks from 0." >&2
    exit 2
  fi
  SHARDS=$SLURM_ARRAY_TASK_COUNT
  task=$((task - SLURM_ARRAY_TASK_MIN))
fi

# exec, so that Slurm's warning of the time limit reaches vidgraph, which commits and stops.
exec vidgraph extract --shard "$task/$SHARDS" --allow-failures "$@"
