"""How long whole commands take on the demo's tables, beside importing torch: `python -m benchmarks.commands`.

The commands take turns, and the best of each counts. A first time starts with no compiled kernel.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TURNS = 3
_TABLES = "--edges demo/edges.csv --nodes demo/nodes.csv"
_ONE_NETWORK = f"-m lapwave train {_TABLES} --target digit --split split --model appnp --out run --overwrite"
COMMANDS = {
    '`python -c "import torch"`': '-c "import torch"',
    "`lapwave demo`, the first time": "-m lapwave demo --out demo --overwrite",
    "`lapwave demo`, again": "-m lapwave demo --out demo --overwrite",
    "`lapwave train --model appnp`, the first time": _ONE_NETWORK,
    "`lapwave train --model appnp`, again": _ONE_NETWORK,
    "`lapwave inspect`": f"-m lapwave inspect {_TABLES}",
    "`lapwave predict`": f"-m lapwave predict demo/run {_TABLES} --out predictions.csv --overwrite",
}


def seconds(arguments: str, folder: Path, is_first: bool) -> float:
    kernels = folder / "kernels"
    if is_first:
        shutil.rmtree(kernels, ignore_errors=True)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(kernels)}
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *shlex.split(arguments)], cwd=folder, env=environment, check=True, capture_output=True
    )
    return time.perf_counter() - start


def main() -> None:
    best = dict.fromkeys(COMMANDS, float("inf"))
    for _ in range(TURNS):
        with tempfile.TemporaryDirectory() as folder:
            for name, arguments in COMMANDS.items():
                is_first = "first" in name
                # These are quick, and their first call may compile.
                calls = 1 if is_first or "again" in name else 2
                best[name] = min(best[name], *(seconds(arguments, Path(folder), is_first) for _ in range(calls)))
    torch, *_ = best.values()
    print("| Command | Seconds | Imports of torch |\n| --- | --: | --: |")
    for name, taken in best.items():
        print(f"| {name} | {taken:.1f} | {taken / torch:.2f} |")


if __name__ == "__main__":
    main()
