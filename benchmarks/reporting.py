"""The share of a cached default run that goes to figures, report and W&B. Target: 0.25 or less."""

import statistics
import subprocess
import sys
import tempfile
import time

REPEATS = 7
WHOLE = "from flowuq import cli; cli.main()"
# Even the closing table is left out, since it imports the report's modules.
BARE = f"from flowuq import job; job.present = job.show = lambda *_: None; {WHOLE}"


def seconds(program: str, *overrides: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", program, "train", f"out={folder}/run", *overrides]
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    seconds(WHOLE)  # fills the caches
    pairs = [(seconds(WHOLE), seconds(BARE, "logger=none")) for _ in range(REPEATS)]
    whole, bare = map(statistics.median, zip(*pairs, strict=True))
    print("| default run | without figures, report and W&B | their share |")
    print("| --- | --- | --- |")
    print(f"| {whole:.2f} s | {bare:.2f} s | {1 - bare / whole:.2f} |")


if __name__ == "__main__":
    main()
