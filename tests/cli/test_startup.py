import subprocess
import sys
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "stored_runs" / "v2"
TABLES = ["--edges", STORED / "edges.csv", "--nodes", STORED / "nodes.csv"]
READINGS = ["--signals", "readings.csv", "--edges", "pairs.csv"]
SCRIPT = """
import gc, pathlib, sys
from lapwave.cli import main
try:
    main()
finally:
    pathlib.Path("modules.txt").write_text(" ".join(sys.modules))
    assert gc.isenabled() and (gc.get_freeze_count() > 100_000 or "torch" not in sys.modules)
"""
SELDOM = {"torch._dynamo", "sympy", "networkx", "duckdb"}
TRAINING = {*SELDOM, "sklearn", "pandas", "scipy.stats", "matplotlib", "jinja2"}
SOLVERS = {"scipy.optimize", "scipy.spatial", "scipy.ndimage", "scipy.fft"}
LEARNING = {*TRAINING, "lapwave.learn.estimator", "lapwave.learn.training"}


@pytest.mark.parametrize(
    ("arguments", "needless"),
    [
        (["--help"], {"torch", "polars", "numpy"}),
        (["inspect", *TABLES], LEARNING | SOLVERS),
        (["import", *TABLES, "--out", "store"], LEARNING | SOLVERS),
        (["fill", *READINGS, "--out", "filled.csv"], LEARNING),
        (["predict", STORED / "searched", *TABLES, "--out", "p.csv"], TRAINING | SOLVERS),
        (["train", *TABLES, "--target", "team", "--model", "gcn", "--epochs", "2", "--out", "run"], SELDOM),
    ],
    ids=["help", "inspect", "import", "fill", "predict", "train"],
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
