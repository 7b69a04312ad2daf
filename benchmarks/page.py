"""Measure the tables of a page again: `python -m benchmarks.page docs/benchmarks.md [HEADING ...]`.

A table that follows a fenced `python -m benchmarks` command is what that command prints. With headings, only the
sections whose titles hold one of them are measured. The page is saved after each table.
"""

import argparse
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.runner import ROOT

_BLOCK = re.compile(r"^```sh\npython (?P<arguments>-m benchmarks.*)\n```\n\n(?P<table>(?:\|.*\n)+)", re.MULTILINE)
_HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


def printed_table(arguments: str) -> str:
    command = [sys.executable, *shlex.split(arguments)]
    printed = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    return "".join(line for line in printed.splitlines(keepends=True) if line.startswith("|"))


def refresh(page: Path, headings: Sequence[str], measure: Callable[[str], str] = printed_table) -> None:
    for block in _BLOCK.finditer(page.read_text()):
        title = _HEADING.findall(block.string[: block.start()])[-1]
        if not headings or any(heading.casefold() in title.casefold() for heading in headings):
            fresh = block[0].removesuffix(block["table"]) + measure(block["arguments"])
            page.write_text(page.read_text().replace(block[0], fresh))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("headings", nargs="*")
    given = parser.parse_args()
    refresh(given.page, given.headings)
