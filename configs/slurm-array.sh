#!/usr/bin/env bash
# One config as a Slurm job array: sbatch configs/slurm-array.sh configs/mixing-sweep.toml
# jaxmc must be on the PATH, and every task must see the folder of results. Submit it again to finish what is left.
#SBATCH --job-name=jaxmc
#SBATCH --array=0-15
#SBATCH --cpus-per-task=4
#SBATCH --mem=4G
#SBATCH --time=02:00:00
#SBATCH --requeue
set -euo pipefail
exec jaxmc run "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
