"""The TPU compiler's estimates for the real programs on v5e chips, without a TPU.

It needs the libtpu that matches JAX (0.0.42 for 0.10.2), in an environment of its own. libtpu asks
for a cloud's metadata unless told not to, so this runs only where there is no network:

    unshare -n env TPU_SKIP_MDS_QUERY=1 TPU_ACCELERATOR_TYPE=v5litepod-4 \\
        TPU_WORKER_HOSTNAMES=localhost JAX_PLATFORMS=cpu \\
        python experiments/benchmarks/tpu_compile.py [NAME ...]
"""

import re
import socket
import sys
import time

import jax
import numpy as np
import programs
from jax.experimental import topologies

from domi_jax.backbones import BACKBONES
from domi_jax.models.layers import Engine
from domi_jax.models.network import Network
from domi_jax.training.devices import Layout
from domi_jax.training.programs import chunk_rows

SMALL, PHOTO = (28, 28, 1), (224, 224, 3)
CORAL, RUNS = BACKBONES["coral"], 4


def cases(chips):
    """By name: what one unit of work is, how many of them a program does, and its maker."""
    one, four = Layout(chips[:1]), Layout(chips)
    many, spread = Layout(chips[:1], False, RUNS), Layout(chips, False)
    rows = chunk_rows(PHOTO, "tpu")

    def network(layout, shape=SMALL, native=True):
        return Network("resnet18", shape, Engine(native, "bfloat16", layout.axis))

    def step(layout, **how):
        return lambda: programs.training(layout, CORAL, network(layout, **how))

    def draws():
        function, arguments = programs.draws(61, 5, 1000)
        on_chip = jax.sharding.SingleDeviceSharding(chips[0])
        return jax.jit(function, in_shardings=on_chip, out_shardings=on_chip), arguments

    return {
        "one": ("a step of one run", 1, step(one)),
        "split": ("a step of one run, split over four chips", 1, step(four)),
        "spread": ("a step of four runs, one a chip; per run", 4, step(spread)),
        "vmap": (f"a step of {RUNS} runs on one chip; per run", RUNS, step(many)),
        "matmul": ("the same, with convolutions as matmuls", RUNS, step(many, native=False)),
        "predict": (
            f"predicting {rows} photos",
            1,
            lambda: programs.prediction(one, CORAL, network(one, PHOTO), rows),
        ),
        "gather": ("400 photos from 8,192", 1, lambda: programs.gather(one, PHOTO, 8192, 5)),
        "gather4": ("the same on four chips", 1, lambda: programs.gather(four, PHOTO, 8192, 5)),
        "draws": ("1,000 draws of 5 from 61", 1, draws),
    }


def main():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit(__doc__)
    known = cases(tuple(topologies.get_topology_desc("v5e:2x2", "tpu").devices))
    if not set(sys.argv[1:]) <= set(known):
        sys.exit(f"choose from {', '.join(known)}")
    print("| program | million cycles | scratch MB | compiling, CPU seconds |")
    for name in sys.argv[1:] or known:
        title, units, make = known[name]
        program, arguments = make()
        start = time.process_time()
        compiled = program.lower(*arguments).compile()
        seconds, scratch = (
            time.process_time() - start,
            compiled.memory_analysis().temp_size_in_bytes,
        )
        # A loop's body counts once, which for training and prediction is one step.
        cycles = np.sum(np.int64(re.findall(r'"estimated_cycles":"(\d+)"', compiled.as_text())))
        print(
            f"| {title} | {cycles / units / 1e6:.2f} | {scratch / 1e6:,.0f} | {seconds:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
