"""What the parts of a study cost. Run one measurement a process, since some report peak memory.

python experiments/benchmarks/costs.py coral|mmd|overhead|five-against-all [--data-dir DIR]
"""

import argparse
import resource
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace

import jax
import numpy as np
import psutil

import domi_jax as domi
from domi_jax.backbones import coral_penalty, mmd_penalty
from domi_jax.devices.layout import Layout
from domi_jax.study.paper.benchmarks import benchmarks_of
from domi_jax.study.paper.presets import PRESETS
from domi_jax.study.sweep.runner import Sweep


def penalty_share(name):
    """A ResNet-18 step with all 61 domains × 16, and its penalty's value and gradient alone."""
    data, stamps, steps = domi.rotated("mnist", "sample", train_per_domain=64).train, [], 4
    result = domi.train(
        data,
        None,
        name,
        epochs=5,
        validation="none",
        progress=lambda *_: stamps.append(time.perf_counter()),
    )
    step = np.median(np.diff(stamps)) / steps
    features = result.features(data.x[::4]).reshape(61, 16, -1)
    penalty = jax.jit(jax.value_and_grad({"coral": coral_penalty, "mmd": mmd_penalty}[name]))
    times = []
    for _ in range(11):
        start = time.perf_counter()
        jax.block_until_ready(penalty(features))
        times.append(time.perf_counter() - start)
    alone, memory = np.median(times[1:]), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name}: step {step * 1e3:.0f} ms, penalty {alone * 1e3:.1f} ms, {alone / step:.1%}")
    print(f"peak memory {memory:.2f} GB")


def one_run(preset, arm, source, brief=False):
    """The seconds from nothing to the record of one CORAL run."""
    scope = {"datasets": ("mnist",), "backbones": ("coral",), "arms": (arm,), "seeds": 1}
    study = replace(PRESETS[preset], **scope, source=source, deltas={})  # half of the batches
    if brief:  # enough to compile everything
        protocol = study.protocol
        select = replace(protocol.select, featurizer_epochs=1)
        train = replace(protocol.train, epochs=1)
        study = replace(study, protocol=replace(protocol, select=select, train=train))
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        sweep = Sweep(study, benchmarks_of(study), out)
        sweep.run()
        return time.perf_counter() - start, sweep.records()[0].test


def covered(spans):
    """The length of their union: blocks of evaluation overlap."""
    total = reached = 0.0
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total


def overhead(source):
    """Where the time of one whole `paper` run at level 2 goes, with an empty compilation cache."""
    spent, spans, plain_map = Counter(), defaultdict(list), Layout.map

    def on_event(event, seconds, **_):
        if event.endswith(("backend_compile_duration", "jaxpr_to_mlir_module_duration")):
            spent["compiling"] += seconds

    def timed_map(layout, function, donate=False):
        mapped, kind = plain_map(layout, function, donate), type(function).__name__

        def timed(*arguments, **keywords):
            compiling, start = spent["compiling"], time.perf_counter()
            pending = mapped(*arguments, **keywords)
            compiled = spent["compiling"] > compiling
            # A call that compiles also traces, so its clock starts once it is dispatched.
            start = time.perf_counter() if compiled else start
            jax.block_until_ready(pending)
            spans[kind].append((start, time.perf_counter()))
            return pending

        return timed

    jax.monitoring.register_event_duration_secs_listener(on_event)
    Layout.map = timed_map
    _, accuracy = one_run("paper", "level2", source)
    total = time.time() - psutil.Process().create_time()
    parts = {"steps": covered(spans["Steps"]), "evaluation": covered(spans["Predictions"])}
    parts["compiling"] = spent["compiling"]
    parts["everything else"] = total - sum(parts.values())
    for name, seconds in parts.items():
        print(f"{name}: {seconds:.1f} s, {seconds / total:.1%}")
    print(f"whole process: {total:.0f} s; test accuracy {accuracy:.1%}")


def five_against_all(source):
    """Whole runs of the `cpu` preset, each with its own data and featurizers, after a warm-up."""
    for arm in ("level0", "level1", "level2", "all"):
        one_run("cpu", arm, source, brief=True)
        print(f"{arm}: {one_run('cpu', arm, source)[0]:.1f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=("coral", "mmd", "overhead", "five-against-all"))
    parser.add_argument("--data-dir", default="tfds")
    options = parser.parse_args()
    if options.what in ("coral", "mmd"):
        penalty_share(options.what)
    else:
        (overhead if options.what == "overhead" else five_against_all)(options.data_dir)
