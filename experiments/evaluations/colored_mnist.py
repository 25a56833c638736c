"""DomainBed's Colored MNIST, with a smaller network, a shorter schedule and 10 settings.

It tests only on the domain whose colour misleads, since the others cannot tell the backbones apart.

    python experiments/evaluations/colored_mnist.py DATA_DIR OUT_DIR [development]

Several of these can share OUT_DIR, and one that was stopped goes on.
"""

import sys

import domi_jax as domi

LEARNERS = ["erm", "group_dro", "irm", "vrex"]
TRAINING = {"model": "mlp", "batch_size": 128, "epochs": 10, "steps_per_epoch": 100}


def main(folder, out, development=False):
    seed = 1000 if development else 0
    whole = domi.colored_mnist(folder, seed)
    data = domi.DomainData(whole.x[:, ::2, ::2].copy(), whole.y, whole.domain)
    search = {"search": 10, "seeds": 1 if development else 3, "test_domains": ["-90%"]}
    print(
        domi.compare_learners(data, LEARNERS, oracle=True, seed=seed, out=out, **search, **TRAINING)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
