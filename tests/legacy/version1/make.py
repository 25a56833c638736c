"""Writes this folder's files. Run it here, with the release 0.1.0 (commit 7414fbb) installed."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

import domi_jax as domi


def write_inputs():
    random = np.random.default_rng(0)
    lines = ["domain,label,size,day,lab,mass,children"]
    for n in range(96):
        lab = "" if n % 7 == 3 else f"{random.normal():.2f}"
        cells = f"{n % 2 * 2 + random.normal():.2f},2024-0{n % 4 + 1}-1{n % 3},{lab},{60 + n % 3}kg"
        lines.append(f"site{n // 16},{'ab'[n % 2]},{cells},{n % 3}")
    Path("visits.csv").write_text("\n".join(lines) + "\n")
    for n in range(8):
        path = Path(f"scans/site{n // 2}/images/{('cup', 'pen')[n % 2]}/{n}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(500 * (n + 1), size=(2, 2), dtype=np.uint16)).save(path)


CASES = {
    "dates": ("visits.csv", {"feature_columns": ["size", "day"]}),
    "skipped": ("visits.csv", {"skip_bad": True}),
    "scans": ("scans", {}),
}

if __name__ == "__main__":
    write_inputs()
    expected = {}
    for name, (path, options) in CASES.items():
        data = domi.load(path, **options)
        selection = domi.select(data, 3, features="raw", sampler="greedy", batch_size=4)
        selection.save(f"{name}.json")
        expected[name] = {"chosen": data.origins[selection.indices].tolist()}
        if name != "dates":
            model = domi.train(data, selection, model="mlp", epochs=5)
            model.save(f"{name}.safetensors")
            expected[name] |= {
                "rows": data.origins.tolist(),
                "labels": model.predict(data.x).tolist(),
                "features": model.features(data.x).sum(axis=1).astype(float).round(5).tolist(),
            }
    Path("expected.json").write_text(json.dumps(expected) + "\n")
