"""Table 1 of Leng, Tang and Bian (arXiv 2207.13865): mean test accuracy, in percent."""

LEVELS = ("level0", "level1", "level2")
BACKBONES = ("dann", "matchdg", "fish", "mmd", "coral")

_ROWS = {
    "mnist": [
        (74.5, 81.5, 65.2, 84.2, 85.6),
        (76.5, 83.6, 66.5, 87.2, 89.2),
        (78.6, 84.2, 66.6, 87.7, 89.6),
    ],
    "fashion_mnist": [
        (40.3, 38.2, 33.2, 39.0, 38.7),
        (42.8, 39.7, 34.5, 41.8, 40.8),
        (43.5, 40.7, 35.8, 42.8, 42.1),
    ],
}
DATASETS = tuple(_ROWS)
TABLE_1 = {
    (dataset, backbone, level): accuracy
    for dataset, rows in _ROWS.items()
    for level, row in zip(LEVELS, rows, strict=True)
    for backbone, accuracy in zip(BACKBONES, row, strict=True)
}
