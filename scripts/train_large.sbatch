#!/usr/bin/env bash
# From a checkout that every node can see:  sbatch scripts/train_large.sbatch
#SBATCH --job-name=jaxlogreg
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=8G
#SBATCH --time=02:00:00
#SBATCH --requeue

# One task uses all of its node's cores and GPUs. Each reads its own share of the files, and caches
# it under TMPDIR, which should be on the node's own disk. A requeued job resumes.
srun python scripts/train_large.py configs/large.toml

# The command does the same:
#   srun jaxlogreg train --config configs/large.toml --resume
