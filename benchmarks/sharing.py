"""`mvloma match` alone, beside a second one, and beside a busy loop, all on the same two cores."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from mvloma_ros.io.tables import read_rows

_STARS = 5


def seconds(model: str, sequence: Path, stars: Path, number: int = 0) -> float:
    """Of the whole command."""
    output, start = stars.with_name(f"{number}.jsonl"), time.perf_counter()
    words = "match", sequence, "--stars", stars, "--model", model, "--overwrite", "--output", output
    subprocess.run(
        [sys.executable, "-m", "mvloma_ros", *map(str, words)], check=True, capture_output=True
    )
    return time.perf_counter() - start


def report(models: list[str], data: Path) -> None:
    sequence, cores = data / "tum_fr1_desk", os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    print("\n| Model | Alone, s | Each of two at once | Beside a busy loop |\n|---|---|---|---|")
    with TemporaryDirectory() as scratch:
        stars, rows = Path(scratch, "stars.txt"), read_rows(sequence / "stars.txt")[:_STARS]
        stars.write_text("".join(" ".join(row.fields) + "\n" for row in rows))
        for model in models:
            match = partial(seconds, model, sequence, stars)
            alone = min(match(), match())
            with ThreadPoolExecutor() as pool:
                pair = max(pool.map(match, range(2)))
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
                try:
                    beside = match()
                finally:
                    busy.kill()
            cells = " | ".join(f"{s:.1f} ({s / alone:.2f}x)" for s in (pair, beside))
            print(f"| `{model}` | {alone:.1f} | {cells} |", flush=True)
    os.sched_setaffinity(0, cores)
