"""Time each stream memory on MNIST's 60,000 training images: python -m benchmarks.memories FOLDER_WITH_IDX_FILES"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa

from diffreplay.config.data import Source
from diffreplay.data.sources.catalogue import open_source
from diffreplay.data.tables import write_table
from diffreplay.streams.memories import MemorySettings, follow, make_memory

OUT = Path("results/bench_memories.parquet")
# What Ye and Bors give their baselines.
BUDGET = 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    source = open_source(Source(source="mnist", path=parser.parse_args().folder))
    entries = [entry for entry in source.entries(list(source.classes().values())) if entry.split == "train"]
    pixels = np.array([entry.content for entry in sorted(entries, key=lambda entry: int(entry.key) // 2)])[:, None]
    rows = []
    for kind in ("dcm_se", "dcm_js", "reservoir", "spread"):
        settings = MemorySettings(kind=kind, budget=BUDGET)
        last = follow(make_memory(settings, None, None), pixels, settings.batch_size)[1].to_pylist()[-1]
        print(f"{kind:10} {last['images']} images in {last['seconds']:.1f} s, {last['stored']} stored")
        rows.append({"kind": kind, **{name: last[name] for name in ("images", "seconds", "stored")}})
    write_table(OUT, pa.Table.from_pylist(rows))


if __name__ == "__main__":
    main()
