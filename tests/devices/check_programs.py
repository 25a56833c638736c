"""Lowers the package's programs for CUDA or a TPU, or compiles them for a T4, without the device.

    python tests/devices/check_programs.py {cuda,tpu,t4} SET_OR_WORKLOAD...

The sets are in workloads.py. For "t4", use .ci/compile-for-gpu, which installs the compiler.
"""

import argparse
import ast
import contextlib
import logging
import re
import resource
import sys
import tempfile
import time

from absent_accelerator import COLAB_HOST_BYTES, JAX_BYTES, PACKAGE, AbsentAccelerator, TeslaT4

COMPILING_NAMES = {"jit", "pmap", "shard_map", "Program"}
ONLY_ON_CPUS = {PACKAGE / "devices" / "hardware.py"}  # it tries an option of the CPU's compiler
ENOUGH = {"float32": {"HIGHEST"}, "tensorfloat32": {"HIGH", "HIGHEST"}}
JAX_OWN_ATTRIBUTES = {"num_batch_dims"}


def places_that_compile():
    """As (file, line), every use of `jit`, `pmap`, `Program` or `Layout.map` in the package."""
    for file in set(PACKAGE.rglob("*.py")) - ONLY_ON_CPUS:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            uses = [*getattr(node, "decorator_list", ())]
            if isinstance(node, ast.Call):
                uses += [node.func, *node.args[:1]]  # the latter as in partial(jax.jit, ...)
            for use in (use for use in uses if isinstance(use, ast.Name | ast.Attribute)):
                name = ast.unparse(use)
                if name.split(".")[-1] in COMPILING_NAMES or name.endswith("layout.map"):
                    yield file, use.lineno


def faults_in(text, precision):
    """What a lowered program has that an accelerator must not get."""
    yield from (f"a call of {name}" for name in set(re.findall(r"@(\w*(?:lapack|callback))", text)))
    hints = " ".join(re.findall(r"frontend_attributes = \{(.*?)\}", text))
    for name in set(re.findall(r"(\w+) = ", hints)) - JAX_OWN_ATTRIBUTES:
        yield f"the compiler hint {name}"
    for line in re.findall(r"stablehlo\.(?:dot_general|dot|convolution)\b.*", text):
        types = line.rpartition(" : ")[2]
        given = set(re.findall(r"DEFAULT|HIGHEST|HIGH", line)) or {"DEFAULT"}
        if "f32>" in types and not given <= ENOUGH.get(precision, given):
            yield f"a product below {precision}: {types}"


def device_bytes(program):
    """Of its arguments, results and scratch memory."""
    memory = program.memory
    held = memory.argument_size_in_bytes + memory.output_size_in_bytes
    return held - memory.alias_size_in_bytes + memory.temp_size_in_bytes


def watch_memory(accelerator, groups):
    """Notes in `groups` what each training takes on a device: by the compiler, and by our count."""
    from domi_jax.learners.network.loop import TrainingLoop
    from domi_jax.learners.network.memory import footprint

    fit = TrainingLoop.fit

    def watched_fit(loop):
        start = len(accelerator.calls)
        outcomes, programs = fit(loop), accelerator.calls[start:]
        # Beside any program, the device holds the pools and the state that training donates.
        state = max(program.memory.alias_size_in_bytes for program in programs)
        pools = sum(predictor._feed.pool_bytes for predictor in loop.predictors.values())
        busiest = max(device_bytes(each) - each.memory.alias_size_in_bytes for each in programs)
        name = f"{len(loop.runs)} × {loop.first.backbone.name} on {loop.first.config.model_name}"
        taken = pools + state + busiest, footprint(loop.runs, loop.layout).device
        groups[name] = max(taken, groups.get(name, taken), key=lambda both: both[0] / both[1])
        return outcomes

    TrainingLoop.fit = watched_fit


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=["cuda", "tpu", "t4"])
    parser.add_argument("names", nargs="+", metavar="SET_OR_WORKLOAD")
    parser.add_argument(
        "--complete", action="store_true", help="fail for a program left out, as quick does"
    )
    options = parser.parse_args()
    compiles = options.target == "t4"
    accelerator = TeslaT4() if compiles else AbsentAccelerator(options.target)
    from workloads import SETS  # only now, since it imports the package

    logging.getLogger("domi_jax").setLevel(logging.ERROR)
    every = {name: workload for known in SETS.values() for name, workload in known.items()}
    faults, groups, seen = [], {}, set()
    if compiles:
        watch_memory(accelerator, groups)
    for name in (name for given in options.names for name in SETS.get(given, [given])):
        workload, started = every[name], time.process_time()
        accelerator.calls, accelerator.device_count = [], workload.devices
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            workload.run()
        programs = {id(program): program for program in accelerator.calls}
        # A TPU's default precision is lower, and nothing else differs from a GPU's products.
        precision = None if options.target == "tpu" else workload.precision
        for program in programs.values():
            faults += (
                f"{name}: {program.name} has {f}" for f in faults_in(program.text, precision)
            )
        line = f"{name}: {len(programs)} programs, {time.process_time() - started:.0f} CPU seconds"
        if compiles:
            largest = max(map(device_bytes, programs.values()))
            line += f", the largest with {largest / 1e9:.2f} GB"
            faults += [f"{name}: a program does not fit a T4"] * (largest > JAX_BYTES)
        print(line, flush=True)
        for group, (taken, estimate) in groups.items():
            print(f"    {group}: {taken / 1e9:.3f} GB, and {estimate / 1e9:.3f} by our estimate")
            faults += [f"{name}: {group} does not fit a T4"] * (taken > JAX_BYTES)
            faults += [f"{name}: the estimate for {group} is too low"] * (taken > estimate)
        groups.clear()
        seen |= programs.keys()
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{len(seen)} programs in all" + f", with {host / 1e9:.1f} GB on the host" * compiles)
    faults += ["the host's memory is not enough"] * (compiles and host > COLAB_HOST_BYTES)
    if options.complete or "quick" in options.names:
        for file, line in sorted(set(places_that_compile()) - accelerator.reached):
            faults.append(f"{file}:{line}: none of the workloads reaches this program")
    return "\n".join(faults) or None


if __name__ == "__main__":
    sys.exit(main())
