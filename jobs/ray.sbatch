#!/usr/bin/env bash
# One Slurm job that starts Ray on all its nodes, extracts on every GPU or CPU of them, and compacts.
#
#   sbatch --nodes=4 --gpus-per-node=8 jobs/ray.sbatch SOURCE -o STORE [extract options]
#
# Submit from a shell in which `vidgraph` and `ray` are on the PATH. All nodes must reach the store
# and the videos. Bad videos do not fail the job: `vidgraph info STORE --failures` lists them.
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

store= previous=
for argument; do
  case $previous in -o | --output) store=$argument ;; esac
  case $argument in --output=*) store=${argument#*=} ;; -o?*) store=${argument#-o} ;; esac
  previous=$argument
done
[[ $store ]] || { echo "Name the store with -o STORE." >&2; exit 2; }

# Only this job can use its cluster, and Ray reports to no one.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
export RAY_TMPDIR=${RAY_TMPDIR:-/tmp} # a site's TMPDIR may be too long for the path of a socket

port=$((20000 + SLURM_JOB_ID % 10000))
head=${RAY_HEAD_HOST:-$SLURMD_NODENAME}
address=$head:$port
# Left to itself, Ray takes the interface that leads to the internet, which others may not reach.
ip=$(getent hosts "$head" | awk '$1 ~ /^[0-9.]+$/ && $1 !~ /^127/ { print $1; exit }' || true)
[[ $head =~ ^[0-9.]+$ ]] && ip=$head

# A node whose agents choose their own ports dies if they take 15 s to start, as from a cold disk.
export RAY_agent_register_timeout_ms=300000
agent_ports() {
  echo "--dashboard-agent-grpc-port=$1 --dashboard-agent-listen-port=$(($1 + 1))" \
    "--metrics-export-port=$(($1 + 2)) --runtime-env-agent-port=$(($1 + 3))"
}

# Ray's head probes cloud metadata addresses unless its home folder holds this file. It runs no
# workers, since they need the real home folder.
home=$(mktemp -d)
echo '{}' >"$home/ray_bootstrap_config.yaml"
PYTHONUSERBASE=${PYTHONUSERBASE:-$HOME/.local} HOME=$home PYTHONUNBUFFERED=1 \
  ray start --head --block --port="$port" --num-cpus=0 --num-gpus=0 ${ip:+"--node-ip-address=$ip"} \
  --include-dashboard=false --min-worker-port=0 --max-worker-port=0 $(agent_ports $((port + 1))) \
  >"$home/log" 2>&1 &
pids=($!)
trap 'kill "${pids[@]}" 2>/dev/null || true; wait; rm -rf "$home"' EXIT

# The head answers some time before others can join it, so only its own word will do.
until grep -qs "Ray runtime started" "$home/log"; do
  kill -0 "${pids[0]}" 2>/dev/null || { cat "$home/log"; echo "Ray's head did not start."; exit 2; }
  sleep 1
done >&2

# Nodes join as they come up, and the job outlives the loss of any but this one.
srun --no-kill --kill-on-bad-exit=0 --wait=0 --cpu-bind=none bash -c \
  'exec ray start --block --num-cpus="$SLURM_CPUS_ON_NODE" "$@"' - \
  --address="$address" $(agent_ports $((port + 5))) &
workers=$!
pids+=("$workers")

vidgraph extract --ray "$address" --allow-failures "$@" &
driver=$!
trap 'kill -TERM "$driver" 2>/dev/null || true; wait "$driver"; exit' TERM

# With no node left, the driver would wait out the whole allocation.
while kill -0 "$driver" 2>/dev/null; do
  if ! kill -0 "$workers" 2>/dev/null; then
    echo "Ray has ended on every node. If they cannot reach $head, set RAY_HEAD_HOST." >&2
    kill -TERM "$driver"
    wait "$driver" || true
    exit 2
  fi
  sleep 1
done
wait "$driver"

# This also drops the results that a --redo has replaced.
vidgraph compact -- "$store" &
driver=$!
wait "$driver"
