"""What the factored kernel changes, against the exact k-DPP on rows few enough to decompose.

    python experiments/benchmarks/sampling_error.py

"misplaced" is half the L1 distance between the two samplers' exact inclusion probabilities, over
k: the share of a draw's expected picks that goes to other rows, for the landmarks of one seed and
averaged over seeds. "log det" is the mean over draws under the true kernel: higher is more
diverse.
"""

import numpy as np
from scipy.special import logsumexp

from domi_jax.core.seeds import generator
from domi_jax.sampling import Chooser
from domi_jax.sampling.factor import StoredFactor
from domi_jax.sampling.similarity import ALL, Similarity

N, K, DRAWS, SEEDS = 3000, 100, 50, 20


def inclusion(values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    logs = np.log(np.maximum(values, 1e-300))

    def polynomials(logs: np.ndarray) -> np.ndarray:
        table = np.full((len(logs) + 1, K + 1), -np.inf)
        table[:, 0] = 0
        for i, log in enumerate(logs):
            table[i + 1, 1:] = np.logaddexp(table[i, 1:], log + table[i, :-1])
        return table

    before, after = polynomials(logs), polynomials(logs[::-1])[::-1]
    others = logsumexp(before[:-1, :K] + after[1:, K - 1 :: -1], axis=1)
    return vectors**2 @ np.exp(logs + others - before[-1, -1])


def report(name: str, rows: np.ndarray) -> None:
    similarity = Similarity(rows)
    kernel = similarity.block(ALL)
    exact = inclusion(*np.linalg.eigh(kernel))

    def factored(rank: int, seed: int) -> np.ndarray:
        landmarks = generator(seed, "landmarks")  # those of a Chooser with this seed
        given, weights = np.empty(0, int), np.ones(N)
        factor = StoredFactor.nystrom(similarity, given, weights, rank, landmarks).to_numpy()
        values, vectors = np.linalg.eigh(factor @ factor.T)
        return inclusion(values, factor.T @ vectors / np.sqrt(values))

    def misplaced(probabilities: np.ndarray) -> str:
        return f"{np.abs(probabilities - exact).sum() / (2 * K):6.1%}"

    def line(label: str, chooser: Chooser, by_seed: list[np.ndarray]) -> None:
        draws = chooser.draw(0, DRAWS)
        volume = np.linalg.slogdet(kernel[draws[:, :, None], draws[:, None]])[1]
        missed = chooser.details.get("missed_trace")
        print(
            f"  {label:10} missed trace {'-' if missed is None else f'{missed:.2%}':>6}"
            f"  misplaced {misplaced(by_seed[0])}, over seeds {misplaced(np.mean(by_seed, 0))}"
            f"  log det {volume.mean():7.1f} (sd {volume.std():.1f})"
        )

    print(f"{K} of {N:,}: {name}")
    line("exact", Chooser(rows, K), [exact])
    for rank in 512, 1024:
        line(f"rank {rank}", Chooser(rows, K, rank=rank), [factored(rank, s) for s in range(SEEDS)])
    line("random", Chooser(rows, K, "random"), [np.full(N, K / N)])


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, 201)
    members = rng.choice(200, N, p=shares / shares.sum())
    clusters = rng.standard_normal((200, 64))[members] + 0.2 * rng.standard_normal((N, 64))
    report("Gaussian, 8 features", rng.standard_normal((N, 8)))
    report("200 unequal clusters, 64 features", clusters)
    report("Gaussian, 64 features", rng.standard_normal((N, 64)))
