import subprocess
import sys
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "stored_runs" / "v2"
TABLES = ["--edges", STORED / "edges.csv", "--nodes", STORED / "nodes.csv"]
READINGS = ["--signals", "readings.csv", "--edges", "pairs.csv"]
SCRIPT = """
import atexit, pathlib, sys
atexit.register(lambda: pathlib.Path("modules.txt").write_text(" ".join(sys.modules)))
from lapwave.cli import main
main()
"""
LEARNING = {"sklearn", "matplotlib", "lapwave.learn.estimator", "lapwave.learn.training", "torch._dynamo"}


@pytest.mark.parametrize(
    ("arguments", "needless"),
    [
        (["--help"], {"torch", "polars", "numpy"}),
        (["inspect", *TABLES], LEARNING),
        (["import", *TABLES, "--out", "store"], LEARNING),
        (["fill", *READINGS, "--out", "filled.csv"], LEARNING),
        (["predict", STORED / "searched", *TABLES, "--out", "p.csv"], {"matplotlib", "jinja2", "torch._dynamo"}),
    ],
    ids=["help", "inspect", "import", "fill", "predict"],
)
def test_a_command_imports_only_what_it_needs(tmp_path, arguments, needless):
    (tmp_path / "pairs.csv").write_text("from,to\na,b\nb,c\n")
    rows = "".join(
        f"{hour},{hour % 7 + 0.5},{hour % 5 + 0.5 if hour != 9 else ''},{hour % 6 + 0.5}\n" for hour in range(30)
    )
    (tmp_path / "readings.csv").write_text(f"time,a,b,c\n{rows}")
    subprocess.run([sys.executable, "-c", SCRIPT, *map(str, arguments)], cwd=tmp_path, check=True)
    loaded = set((tmp_path / "modules.txt").read_text().split())
    assert "lapwave.cli" in loaded and not loaded & needless
