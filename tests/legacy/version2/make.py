"""Writes this folder's files. Run it here, with a release of format version 2 installed."""

import json
import struct
import zlib
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import domi_jax as domi

ROWS = np.arange(48)


def sources(folder):
    """By name, data that is now read differently."""
    days = np.datetime64("2022-01-01") + 9 * (ROWS * 7 % 48)
    days[0] = np.datetime64("9999-12-31")
    table = pa.table(
        {
            "domain": pa.array([Decimal(int(n % 6)) for n in ROWS], pa.decimal128(38, 0)),
            "label": ROWS * 7 % 48 > 23,
            "clock": 1_650_000_000 + ROWS * 5 % 48,
            "until": days,
            "crop": pa.array(np.resize([15, 17, 90, 13], 48)),
            "wait": (ROWS * 11 % 48).astype("m8[h]").astype("m8[us]"),
            "taken": [f"2024:01:{n % 3 + 1:02} 10:00:00" for n in ROWS],
            "night": ROWS % 5 == 0,
        }
    )
    pq.write_table(table, folder / "table.parquet")
    frame = table.to_pandas().astype({"crop": "category"})
    waits = pl.from_arrow(table)["crop", "wait"]
    return {
        "file": domi.load(folder / "table.parquet"),
        "frame": domi.load(frame),
        "by night": domi.load(frame, domain_column="night"),
        "inputs": domi.DomainData(waits, frame.label, ROWS % 6),
    }, frame


def scans(folder):
    """16-bit RGBA, which was cut to its high bytes."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    for number in range(8):
        values = np.random.default_rng(number).integers(9000, size=(2, 2, 4)) | [0, 0, 0, 65535]
        lines = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values))
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", 2, 2, 16, 6, 0, 0, 0))
        path = folder / f"scans/site{number // 4}/{'ab'[number % 2]}/{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", lines) + chunk(b"IEND", b"")
        )
    return folder / "scans"


if __name__ == "__main__":
    import tempfile

    with tempfile.TemporaryDirectory() as name:
        (data, frame), photos = sources(Path(name)), scans(Path(name))
        for name, own in data.items():
            domi.select(own, 1 if name == "by night" else 3, sampler="random").save(f"{name}.json")
        expected = {}
        for name, (own, rows) in {
            "table": (data["frame"], frame),
            "scans": (domi.load(photos), photos),
        }.items():
            result = domi.train(own, model="mlp", epochs=3)
            result.save(f"{name}.safetensors")
            expected[name] = result.probabilities(rows).tolist()
    Path("expected.json").write_text(json.dumps(expected) + "\n")
