#!/usr/bin/env bash
# One Slurm job that starts Ray on all its nodes and extracts on every GPU, or CPU, of them.
#
#   sbatch --nodes=4 --gpus-per-node=8 jobs/ray.sbatch SOURCE -o STORE [extract options]
#
# Submit from a shell in which `vidgraph` and `ray` are on the PATH. The store, the videos and the
# submit folder must be on a file system that all nodes share.
#SBATCH --job-name=vidgraph-ray
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=12:00:00
#SBATCH --no-kill
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:TERM@120
set -euo pipefail

# Only this job can use its cluster, and Ray reports to no one.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9

port=$((20000 + SLURM_JOB_ID % 10000))
address=${RAY_HEAD_HOST:-$SLURMD_NODENAME}:$port

# Ray's head probes cloud metadata addresses unless its home folder holds this file. It runs no
# workers, since they need the real home folder.
home=$(mktemp -d)
echo '{}' >"$home/ray_bootstrap_config.yaml"
HOME=$home ray start --head --block --port="$port" --num-cpus=0 --num-gpus=0 \
  --include-dashboard=false --min-worker-port=0 --max-worker-port=0 &
pids=($!)
trap 'kill "${pids[@]}" 2>/dev/null || true; wait; rm -rf "$home"' EXIT

for _ in {1..120}; do
  kill -0 "${pids[0]}" 2>/dev/null || { echo "Ray's head did not start." >&2; exit 2; }
  ray health-check --address="$address" 2>/dev/null && break
  sleep 1
done

# Nodes join as they come up, and the job outlives the loss of any but this one.
srun --no-kill --kill-on-bad-exit=0 --wait=0 --cpu-bind=none bash -c \
  'exec ray start --block --address="$0" --num-cpus="$SLURM_CPUS_ON_NODE"' "$address" &
workers=$!
pids+=("$workers")

vidgraph extract --ray "$address" "$@" &
driver=$!
trap 'kill -TERM "$driver"; wait "$driver"; exit' TERM

# With no node left, the driver would wait out the whole allocation.
while kill -0 "$driver" 2>/dev/null; do
  if ! kill -0 "$workers" 2>/dev/null; then
    echo "Ray has ended on every node." >&2
    kill -TERM "$driver"
    wait "$driver" || true
    exit 2
  fi
  sleep 1
done
wait "$driver"
