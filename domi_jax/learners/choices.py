"""The names in the tables of `backbones` and `models`.

Those packages import JAX, which takes longer than most predictions. With these names, options can
be listed and checked without it.
"""

BACKBONE_NAMES = (
    "erm",
    "dann",
    "matchdg",
    "fish",
    "mmd",
    "coral",
    "group_dro",
    "irm",
    "vrex",
    "mixup",
)
MODELS = ("resnet18", "resnet50", "convnet", "mlp")
OPTIMISERS = ("adam", "sgd")
PRECISIONS = ("float32", "tensorfloat32", "bfloat16")
AUGMENTATIONS = ("domainbed",)
