#!/usr/bin/env bash
# Runs the GPU tests and the GPU benchmark from this checkout, and installs nothing.
#
#   scripts/check_gpu.sh [OUTPUT FOLDER]
#
# PYTHON names an interpreter that has CUDA JAX, pytest and the package's other dependencies.
# Any that it lacks can be unpacked from wheels into a folder on PYTHONPATH.
set -euo pipefail
out=$(realpath -m "${1:-gpu-results}")
cd "$(dirname "$0")/.."
mkdir -p "$out"
python=${PYTHON:-python3}
export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}"

# Without this check the tests would skip, and pass.
"$python" -m jaxlogreg gradcheck --device gpu | tee "$out/gradcheck.txt"
status=0
"$python" -m pytest -m gpu | tee "$out/tests.txt" || status=$?
"$python" -m jaxlogreg bench --config configs/bench_gpu.toml --output "$out/bench.json" \
  --plot "$out/bench.png" | tee "$out/bench.txt"
exit "$status"
