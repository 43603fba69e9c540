#!/usr/bin/env bash
# A cluster for the length of a Slurm job: one worker a task, and the coordinator beside the first. See docs/deploy.md.
# usage: sbatch [--ntasks=N] deploy/slurm.sh IMAGE.sif KEY_FILE [OPTIONS OF THE WORKERS...]
# To split each worker over G GPUs, give sbatch --gpus-per-task=G and the workers --tensor-parallel G.
#SBATCH --job-name=replisome
#SBATCH --ntasks=2
#SBATCH --gpus-per-task=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --signal=B:TERM@90
set -euo pipefail

fail() {
  echo "slurm.sh: $*" >&2
  exit 2
}

(($# >= 2)) || fail "usage: sbatch deploy/slurm.sh IMAGE.sif KEY_FILE [OPTIONS OF THE WORKERS...]"
[[ -n ${SLURM_JOB_ID:-} ]] || fail "submit this with sbatch"
readonly image=$1 key_file=$2
shift 2
[[ -r $key_file ]] || fail "cannot read the key file '$key_file'; \`replisome keygen\` makes one"

readonly tasks=${SLURM_NTASKS:-1}
readonly prefill_workers=${REPLISOME_PREFILL_WORKERS:-$((tasks / 2))}
[[ $prefill_workers =~ ^(0|[1-9][0-9]*)$ && $prefill_workers -lt $tasks ]] ||
  fail "REPLISOME_PREFILL_WORKERS must be from 0 to $((tasks - 1)), which leaves a decode worker"

# Jobs share their nodes' ports, so each has its own, below those that Linux hands out.
readonly port=${REPLISOME_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
readonly cache=${HF_HOME:-$HOME/.cache/huggingface}
coordinator=$(hostname):$port
mkdir -p "$cache"
# The image's HF_HOME, /cache, wins over the job's.
container=(--bind "$cache:/cache" --bind "$key_file:/keys/cluster.key:ro" "$image")
serve=(replisome serve --key-file=/keys/cluster.key --http=127.0.0.1:0 --drain-timeout=60)

apptainer exec "${container[@]}" "${serve[@]}" --role=coordinator --listen="0.0.0.0:$port" &
readonly coordinator_pid=$!

# A worker that ends leaves the others running, and its requests move to them.
# The srun of Slurm 22.05 does not inherit the job's --cpus-per-task.
# shellcheck disable=SC2016 # each task expands these for itself
srun --kill-on-bad-exit=0 --wait=0 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" bash -c '
  if ((SLURM_PROCID < $0)); then role=prefill; else role=decode; fi
  exec "$@" --role=$role' "$prefill_workers" \
  apptainer exec --nv "${container[@]}" "${serve[@]}" --listen=0.0.0.0:0 --coordinator="$coordinator" "$@" &
readonly workers_pid=$!

echo "connect to $coordinator"

# The coordinator drains while the workers still serve. Slurm stops them when this script ends.
trap 'kill "$coordinator_pid"; wait "$coordinator_pid"; exit' TERM
wait -n "$coordinator_pid" "$workers_pid"
