#!/usr/bin/env bash
# Runs the CPU suites behind docs/benchmarks.md, and prints their tables.
#
#   scripts/benchmark.sh [--data-folder FOLDER] [--seed N]
set -euo pipefail
root=$(dirname "$0")/..
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE # These would hold the peers to older kernels.
for suite in dense other scaling classes lasso folds sparse sparse_lasso; do
  "${PYTHON:-python3}" "$root/scripts/run.py" bench --config "$root/configs/bench_$suite.toml" "$@"
done
