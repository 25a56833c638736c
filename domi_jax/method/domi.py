"""DOMI: Algorithm 1 of Leng, Tang and Bian, "Diversity Boosted Learning for Domain Generalization
with a Large Number of Domains" (arXiv 2207.13865).

A shortcut that fits a few similar domains rarely fits a very different one, so level 1 draws
diverse domains. Other shortcuts lie in the objects themselves, so level 2 draws diverse batches
from those domains. Both draw from a determinantal point process (DPP), which gives a set Y of a
fixed size a probability in proportion to det(L_Y). That is large if the members of Y are unalike.

    n   the number of domains
    β   the share of the domains to keep
    B   the fixed batches of the chosen domains
    δ   the share of the batches to keep
    L   the kernel: Lᵢⱼ = exp(−dᵢⱼ²/2σ²), where dᵢⱼ is the distance between two mean features and
        σ is the median distance. The paper writes Lᵢⱼ = dᵢⱼ, which defines no DPP.

`select` and the studies run the two functions below. The paper allows other samplers in place of
the DPP, and these enter as arguments, as do other features, kernels and budgets.
"""

from dataclasses import replace

from domi_jax.core.data import DomainData
from domi_jax.method.batches import BatchOptions, fixed_batches
from domi_jax.method.domains import Allowance, DiverseOptions, DomainSampler, Picks
from domi_jax.method.erm import PendingSelection, erm_run
from domi_jax.method.invdann import DomainFeatures
from domi_jax.sampling import Sampler
from domi_jax.sampling.similarity import Similarity


def level1(
    features: DomainFeatures, β_n: Allowance, dpp: DomainSampler, options: DiverseOptions, seed: int
) -> Picks:
    """Level 1: draw β·n diverse domains.

    Args:
        features: holds the data, and trains invDANN (`invdann.py`) once for all who share it.
        β_n: how many domains to draw: `share_of(β, n)`, or as many as fit in a budget.
        dpp: draws one list of domains, several lists, or a new list for each training step.
    """
    # 1. Train invDANN, whose features carry the domain and not the class.
    invdann = features.train_featurizer()
    # 2. Describe each domain by the mean feature of its rows.
    means = features.domain_means(invdann, options.distance)
    # 3. Build the kernel from the distances between those means.
    L = Similarity(means, options.kernel_name, options.bandwidth)
    # 4. Draw β·n domains from the DPP of L.
    domains = dpp.draw(L, β_n, seed)
    return replace(domains, details={"features": invdann.name} | domains.details)


def level2(
    data: DomainData,
    domains: Picks,
    δ: float,
    sampler: str | Sampler,
    options: BatchOptions,
    seed: int,
) -> PendingSelection:
    """Level 2: draw δ·|B| diverse batches of the `domains` that level 1 chose.

    This is a generator, so that a study can train the ERMs of many selections as one. It yields
    the run to train, and `train_and_resume` (`erm.py`) sends the trained model back.

    Args:
        sampler: "dpp", or another sampler in its place.
    """
    # 1. Cut the chosen domains into fixed batches, each from one domain.
    B = fixed_batches(data, domains, options, seed)
    # 2. Train a plain ERM model on them. It takes shortcuts, so its features expose them.
    erm = yield erm_run(B, options, seed)
    # 3. Describe each batch by the mean feature of its rows.
    means = B.mean_features(erm)
    draws = []
    for group in B.groups():  # in the paper, one group: all of B. By default, one for each domain.
        # 4. Build the kernel from the distances between those means.
        L = Similarity(means[group.members])
        # 5. Draw δ·|B| batches from the DPP of L.
        draws.append(B.draw(L, share_of(δ, len(L)), sampler, group))
    return B.keep_drawn(draws)


def share_of(share: float, total: int) -> int:
    """β·n or δ·|B|, as a whole number of at least 1."""
    return max(1, round(share * total))
