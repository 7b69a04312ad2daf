import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import Timeout

from lapwave.storage.files import write_file
from lapwave.storage.locks import holding, lock_file
from lapwave.storage.runs import write_run

HOLDER = """
import pathlib, sys
from lapwave.storage.locks import holding
with holding(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_processes_that_write_to_one_place_leave_one_whole_result(tmp_path):
    command = [sys.executable, Path(__file__).with_name("racing.py"), tmp_path, "4", "4"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.startswith("24 races left one whole")


def test_a_killed_holder_is_in_nobodys_way(tmp_path):
    lock = lock_file(tmp_path / "a.csv")
    with subprocess.Popen([sys.executable, "-c", HOLDER, lock], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(Timeout), holding(lock, wait=False):
            pass
        other.kill()
    write_file(tmp_path / "a.csv", b"", overwrite=False)
    assert list(tmp_path.iterdir()) == [tmp_path / "a.csv"]


def test_saving_a_run_spares_a_file_that_is_being_written_beside_it(tmp_path):
    def pieces():
        yield b"a"
        write_run(tmp_path, {}, {}, overwrite=False)
        yield b"b"

    write_file(tmp_path / "a.csv", pieces(), overwrite=False)
    assert (tmp_path / "a.csv").read_bytes() == b"ab"
