"""Made-up worlds, from which any number of new domains can be drawn. So the truth is known."""

from dataclasses import dataclass

import numpy as np

import domi_jax as domi

INPUTS = 6
CLASSES = np.array(["a", "b", "c"])
COPIES, LONGEST_BURST = 4, 8
# So many further inputs that say nothing let a linear model learn single items by heart.
IDLE_INPUTS = 60


@dataclass(frozen=True)
class Situation:
    """
    Attributes:
        label: "classes", "rare" (one class has about 2%), "number", "skewed" (log-normal, as a
            price is), or "mostly zero" (as a yearly medical cost is).
        domains, rows: of the data that the user has. `rows` is a domain's usual size.
        unequal: sizes differ a hundredfold, and the larger domains are the harder ones.
        bad_share: in this share of the domains, most labels have nothing to do with the inputs.
        hot_share: in this share of the domains, a rare class is common, and no input shows it.
        repeats: "copies" puts each item in four domains, and "bursts" gives it several frames.
    """

    label: str = "classes"
    domains: int = 20
    rows: int = 60
    unequal: bool = False
    bad_share: float = 0.0
    hot_share: float = 0.0
    repeats: str | None = None

    @property
    def has_classes(self):
        return self.label in ("classes", "rare")


SITUATIONS = {
    "tidy classes": Situation(),
    "a rare class": Situation("rare"),
    "a class common in few domains": Situation("rare", hot_share=0.07),
    "2 domains": Situation(domains=2, rows=500),
    "3 domains": Situation(domains=3, rows=350),
    "6 domains": Situation(domains=6, rows=200),
    "50 domains": Situation(domains=50, rows=25),
    "large domains are hard": Situation(unequal=True),
    "a few bad domains": Situation(domains=10, rows=120, bad_share=0.15),
    "copies": Situation(repeats="copies"),
    "bursts": Situation(repeats="bursts"),
    "tidy numbers": Situation("number"),
    "skewed numbers": Situation("skewed"),
    "numbers, mostly zero": Situation("mostly zero"),
    "numbers, 2 domains": Situation("number", domains=2, rows=500),
    "numbers, large domains are hard": Situation("number", unequal=True),
    "numbers, copies": Situation("number", repeats="copies"),
}


class World:
    """One rule from inputs to labels. Each domain shifts the inputs, and bends the rule."""

    def __init__(self, situation, random):
        self.situation, self.random, self.domains_so_far = situation, random, 0
        self.outputs = len(CLASSES) if situation.has_classes else 1
        rule = np.linalg.qr(random.normal(size=(INPUTS, self.outputs)))[0]
        self.rule = rule * (5.0 if situation.has_classes else 1.0)

    def draw(self, count, rows=None):
        """So many new domains, with new items."""
        situation, random = self.situation, self.random
        size_factors = random.lognormal(-0.6, 1.1, count) if situation.unequal else np.ones(count)
        sizes = np.maximum((size_factors * (rows or situation.rows)).astype(int), 3)
        domain = np.repeat(np.arange(count), sizes)
        item = self._items(domain)
        x = random.normal(size=(item.max() + 1, INPUTS))[item]
        if situation.repeats != "copies":
            x += random.normal(0, 0.4, (count, INPUTS))[domain]
        noise = np.sqrt(size_factors)[domain, None] * self._noise(item.max() + 1)[item]
        bends = random.normal(0, 0.12 * np.abs(self.rule).max(), (count, INPUTS, self.outputs))
        offsets = random.normal(0, 0.4, (count, self.outputs))
        signal = np.einsum("ni,nio->no", x, (self.rule + bends)[domain]) + offsets[domain]
        is_bad = (random.random(count) < situation.bad_share)[domain]
        y = self._labels(np.where(is_bad[:, None], 0.05, 1) * signal + noise, domain)
        if situation.repeats:
            x = np.c_[x, random.normal(size=(item.max() + 1, IDLE_INPUTS))[item]]
        if situation.repeats == "bursts":
            x += random.normal(0, 0.02, x.shape)
        names = np.char.add("d", (domain + self.domains_so_far).astype(str))
        self.domains_so_far += count
        task = "classification" if situation.has_classes else "regression"
        data = domi.DomainData(x, y, names, task)
        data.sequences = item if situation.repeats == "bursts" else None
        return data

    def _items(self, domain):
        """Per row, the number of the thing that it shows."""
        if self.situation.repeats == "copies":
            return self.random.permutation(len(domain)) // COPIES
        if self.situation.repeats == "bursts":
            starts = self.random.random(len(domain)) < 2 / LONGEST_BURST
            return np.cumsum(starts | (np.diff(domain, prepend=-1) != 0)) - 1
        return np.arange(len(domain))

    def _noise(self, items):
        if self.situation.has_classes:
            return self.random.gumbel(size=(items, self.outputs))
        return self.random.normal(0, 0.6, (items, 1))

    def _labels(self, values, domain):
        label, random = self.situation.label, self.random
        if label == "number":
            return values[:, 0]
        if label == "skewed":
            return 100 * np.exp(values[:, 0])
        if label == "mostly zero":
            return np.where(values[:, 0] > 1.2, 100 * np.exp(values[:, 0]), 0.0)
        classes = np.argmax(values - [0, 0, 11.0 * (label == "rare")], axis=1)
        is_hot = (random.random(domain.max() + 1) < self.situation.hot_share)[domain]
        return CLASSES[np.where(is_hot & (random.random(len(domain)) < 0.4), 2, classes)]
