"""What fine-tuning gains over a frozen encoder on the hand signs, and what it costs.

    python experiments/evaluations/fine_tuning.py DATA_DIR OUT_DIR [SEEDS] [SIDE]

A seed labels 20 random students, who have about 10 photos each, and tests on 30 others. The network
gets the photos at SIDE pixels. The default, 100, is their own size, and a fifth of the pixels that
`train` would choose. Finished seeds are kept, and an interrupted one resumes, with too few seconds.
"""

import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np
from cases import ALL_SETS, kept

import domi_jax as domi

RESNET = "timm/resnet18.a1_in1k"
ENCODERS = (RESNET, "vision")
LABELLED, TESTED = 20, 30  # domains
FIRST_SEED = 2  # earlier ones served to set when fine-tuning stops, and what counts as a gain


def measured(photos, seed, side, checkpoint):
    """For each encoder, without and with `pretrained`: the accuracy, CPU seconds and learner.

    The network is the same for both encoders, so the second finds it in the checkpoint.
    """
    for encoder in ENCODERS:
        data = domi.load(photos, encoder=encoder)
        order = np.random.default_rng(seed).permutation(len(data.domain_names))
        labelled = data.subset(np.isin(data.domain_ids, order[:LABELLED]))
        tested = data.subset(np.isin(data.domain_ids, order[LABELLED:][:TESTED]))
        for options in ({}, {"pretrained": RESNET, "enlarge_to": side, "checkpoint": checkpoint}):
            started = time.process_time()
            model = domi.train(labelled, seed=seed, score=False, **options)
            seconds = time.process_time() - started
            yield 100 * float(np.mean(model.predict(tested) == tested.y)), seconds, model.backbone
    checkpoint.unlink()


def main(folder, out, seeds=1, side=100):
    Path(out).mkdir(parents=True, exist_ok=True)
    columns = (f"`{name}` | with `--pretrained`" for name in ENCODERS)
    print("| seed |", " | ".join(columns), "| CPU seconds, frozen | CPU seconds, fine-tuning |")
    archive = Path(folder, "natural", ALL_SETS["signs"].file)
    with TemporaryDirectory() as photos, ZipFile(archive) as files:
        files.extractall(photos)
        for seed in range(FIRST_SEED, FIRST_SEED + int(seeds)):
            name = f"{side}-{seed}"
            run = partial(measured, photos, seed, int(side), Path(out, f"{name}.safetensors"))
            lines = kept(out, name, run)
            cells = [
                f"{score:.1f}" + " (frozen)" * (place % 2 and learner == "auto")
                for place, (score, _, learner) in enumerate(lines)
            ]
            cells += [f"{seconds:.0f}" for _, seconds, _ in lines[:2]]
            print(f"| {seed} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if 3 <= len(sys.argv) <= 5 else sys.exit(__doc__)
