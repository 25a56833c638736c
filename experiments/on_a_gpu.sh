#!/usr/bin/env bash
# The tests, the runs-per-hour benchmark, and as much of the `paper` preset as fits in MINUTES.
#
#     pip install ".[cuda,test,benchmarks]"
#     experiments/on_a_gpu.sh [DATA_DIR [MINUTES]]
#
# The first two need only the bundled sample. Without DATA_DIR, the third is left out.
set -euo pipefail
data=${1:+$(realpath "$1")}
cd "$(dirname "$0")/.."
python -c 'import jax, sys; sys.exit("JAX sees no GPU" if jax.default_backend() != "gpu" else 0)'
export XLA_PYTHON_CLIENT_PREALLOCATE=false  # the tests' workers and PyTorch share the GPU

status=0
python -m pytest -n 2 || status=1
python experiments/benchmarks/runs_per_hour.py || status=1
if [[ -n $data ]]; then
  # Finished runs are kept, so the same command goes on where this one stops.
  timeout --signal INT "${2:-60}m" python experiments/run.py paper --data-dir "$data" \
    --precision tensorfloat32 --out results/paper || [[ $? == 124 ]] || status=1
  python -m domi_jax report results/paper
fi
exit $status
