"""The named studies. docs/studies.md says what each is for."""

from dataclasses import replace

from domi_jax.backbones.fish import FISH_WILDS
from domi_jax.learners.config import TrainConfig
from domi_jax.selection.config import SelectConfig
from domi_jax.study.paper.natural import BEYOND, HOSPITALS, RAW_SETS, SETS
from domi_jax.study.sweep import replays
from domi_jax.study.sweep.arms import ALL_DOMAINS, campaign_arm, comparison_arms
from domi_jax.study.sweep.replays import Replay
from domi_jax.study.sweep.specs import Protocol, Study

ROTATED = ("mnist", "fashion_mnist")
FIVE_BACKBONES = ("dann", "matchdg", "fish", "mmd", "coral")
LEVELS = ("level0", "level1", "level2", "greedy")

_PAPER_SELECTION = SelectConfig(domains=5, batches=0.5, scope="global")
# The best δ on the development angles, of those that the `delta` preset tries.
DELTAS = {"mnist": 0.9, "fashion_mnist": 0.75}

QUICK = Study(
    "quick",
    Protocol(_PAPER_SELECTION, TrainConfig("convnet"), epoch_share=0.2, sizes=(800, 20, None)),
    datasets=("mnist",),
    backbones=("coral",),
    arms=("level0", "level1", "level2", "auto"),
    seeds=10,  # random domains vary so much that five resolve nothing
    source="sample",
    deltas=DELTAS,
    seeds_per_featurizer=10,  # it takes four times as long as a run
    introductory=True,
)
PAPER = Study(
    "paper",
    Protocol(
        replace(_PAPER_SELECTION, model="resnet18"),
        TrainConfig("resnet18"),
        sizes=(2000, 400, None),
    ),
    ROTATED,
    FIVE_BACKBONES,
    LEVELS,
    seeds=20,
    most_seeds={"fish": 5},
    deltas=DELTAS,
)
CPU = replace(
    PAPER,
    experiment="cpu",
    protocol=Protocol(
        _PAPER_SELECTION, TrainConfig("convnet"), epoch_share=0.3, sizes=(1000, 30, 1000)
    ),
)
_ONE_BACKBONE = replace(CPU, backbones=("coral",), seeds=10, deltas={})
# Greedy domains vary little between seeds, which leaves level 2 in plain view.
_QUARTER = replace(
    CPU.protocol,
    select=replace(_PAPER_SELECTION, batches=0.25, sampler="greedy", batch_sampler="dpp"),
)
_LEVEL2_ARMS = (
    "level1",
    "level2",
    "random-batches",
    "level2-equal-steps",
    "examples",
    "random-examples",
    "proxy-examples",
)
_SAMPLERS = {name: {"sampler": name} for name in ("auto", "dpp", "greedy", "coverage", "proxy")}
_WITHOUT_LABELS = {
    f"{name}-no-labels": {"sampler": name, "labels": False} for name in ("auto", "proxy")
}
_BEYOND_SAMPLERS = {name: _SAMPLERS[name] for name in ("auto", "dpp", "greedy", "proxy")}
NATURAL = Study(
    "natural",
    Protocol(SelectConfig(domains=5, model="mlp"), TrainConfig("mlp", 1, 400)),
    (*SETS, *HOSPITALS),
    ("erm", "trees"),
    tuple(comparison_arms(_SAMPLERS | _WITHOUT_LABELS)),
    seeds=10,
    by_dataset={name: {"domains": natural.k} for name, natural in (SETS | HOSPITALS).items()},
    metrics=dict.fromkeys(HOSPITALS, "roc_auc"),
    kind="comparison",
)
_RANDOM, _UNTARGETED, *_TARGETED = comparison_arms(
    {
        "proxy": {"sampler": "proxy"},
        "herding-toward": {"sampler": "herding"},
        "proxy-toward": {"sampler": "proxy"},
    },
    controls=False,
)

CAMPAIGN = replace(
    NATURAL,
    experiment="campaign",
    datasets=(*SETS, *RAW_SETS),
    backbones=("linear", "erm", "trees"),
    arms=(
        campaign_arm("random-domains", Replay(replays.random_domains, whole=True)),
        campaign_arm(
            "suggest-domains", Replay(replays.suggested_domains, whole=True), "random-domains"
        ),
        campaign_arm("random-rows", Replay(replays.random_rows, whole=False)),
        campaign_arm("suggest-rows", Replay(replays.suggested_rows, whole=False), "random-rows"),
        replace(ALL_DOMAINS, baselines=("random-domains",)),
    ),
    by_dataset={name: {"domains": natural.k} for name, natural in (SETS | RAW_SETS).items()},
    kind="study",
)

PRESETS = {
    "quick": QUICK,
    "paper": PAPER,
    "cpu": CPU,
    "backbones": replace(
        CPU,
        experiment="backbones",
        backbones=("group_dro", "irm", "vrex", "mixup"),
        arms=("level0", "level1"),
    ),
    "controls": replace(
        _ONE_BACKBONE,
        arms=(
            *LEVELS,
            *("random-batches", "level2-equal-steps", "even", "all"),
            *("kcenter", "coverage", "proxy", "auto", "mmd-distance"),
        ),
        deltas=DELTAS,
    ),
    "delta": replace(
        _ONE_BACKBONE,
        backbones=("dann",),
        arms=("level1", "level2", "level2@0.1", "level2@0.25", "level2@0.75", "level2@0.9"),
    ),
    "shortcut": replace(
        _ONE_BACKBONE,
        experiment="shortcut",
        protocol=_QUARTER,
        datasets=("shortcut_mnist", "shortcut_fashion_mnist"),
        arms=(*_LEVEL2_ARMS, "spurious"),
    ),
    "noise": replace(
        _ONE_BACKBONE,
        experiment="noise",
        protocol=_QUARTER,
        arms=tuple(
            f"{arm}{noise}"
            for noise in ("", "+noise")
            for arm in ("level1", "examples", "random-examples", "proxy-examples")
        ),
    ),
    "writers": replace(
        _ONE_BACKBONE,
        experiment="writers",
        protocol=Protocol(
            SelectConfig(domains=10, featurizer_epochs=5), TrainConfig("convnet", 10, 30)
        ),
        datasets=("writers",),
        arms=("level0", "level1", "greedy", "kcenter", "coverage"),
    ),
    "resnet": replace(
        _ONE_BACKBONE,
        experiment="resnet",
        protocol=replace(CPU.protocol, train=TrainConfig("resnet18", epochs=3)),
        datasets=("mnist",),
        arms=("level0", "level1", "greedy"),
        seeds=5,
    ),
    "level2": replace(
        PAPER,
        experiment="level2",
        protocol=replace(PAPER.protocol, sizes=(2000, 30, 1000)),
        datasets=("mnist",),
        backbones=("coral",),
        arms=("level1", "level2", "random-batches"),
        seeds=5,
        deltas={},  # it asks what keeping half of the batches costs
    ),
    "natural": NATURAL,
    "campaign": CAMPAIGN,
    "beyond": replace(
        NATURAL,
        experiment="beyond",
        datasets=tuple(BEYOND + name for name in SETS),
        backbones=("erm",),
        arms=(*comparison_arms(_BEYOND_SAMPLERS, controls=False), ALL_DOMAINS),
        by_dataset={BEYOND + name: options for name, options in NATURAL.by_dataset.items()},
    ),
    "rows": Study(
        "rows",
        replace(
            NATURAL.protocol, select=SelectConfig(15, examples=0.25, sampler="random", model="mlp")
        ),
        ("handwriting", "watch", "phone"),
        ("erm",),
        tuple(
            f"{arm}{noise}"
            for noise in ("", "+noise")
            for arm in ("level1", "random-rows", "examples", "proxy-examples")
        ),
        seeds=10,
    ),
    "target": Study(
        "target",
        replace(NATURAL.protocol, select=SelectConfig(3)),
        tuple(f"toward_{name}" for name in ("vowels", "phone", "watch", "weather")),
        ("erm",),
        (_RANDOM, _UNTARGETED, *(replace(arm, targeted=True) for arm in _TARGETED), ALL_DOMAINS),
        seeds=24,
        kind="comparison",
    ),
    "iwildcam": Study(
        "iwildcam",
        Protocol(
            SelectConfig(domains=10, batches=0.6, schedule=10_000),
            TrainConfig("resnet50", epochs=10, steps_per_epoch=1000, metric="macro_f1"),
        ),
        ("iwildcam",),
        (FISH_WILDS,),
        ("level0", "level1", "level2"),
        seeds=3,
    ),
}
PRESETS["angles"] = replace(
    CPU, protocol=Protocol(_PAPER_SELECTION, TrainConfig("convnet", 30), sizes=(300, 50, None))
)
PRESETS["toy"] = replace(QUICK, experiment="toy")
