"""Test accuracy of `lw.GraphClassifier` with its defaults on NCI1, as `lapwave reproduce nci1` measures it.

python -m benchmarks.accuracy.whole_graphs
"""

import argparse
from collections.abc import Iterator

from benchmarks.accuracy.output import Row, print_table, progress
from lapwave.reproduce.experiment import run_row
from lapwave.reproduce.nci1 import EXPERIMENT


def rows() -> Iterator[Row]:
    for title, row in zip(("With edges", "No edges"), EXPERIMENT.rows, strict=True):
        figure = run_row(row, EXPERIMENT.seeds, lambda: progress("A fold is done."))
        yield {"Model": title, "Accuracy, %": f"{figure.mean:.1f} ± {figure.deviation:.1f}"}


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    print_table(rows())
