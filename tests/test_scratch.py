import gc
import tempfile
from datetime import date

import numpy as np
import polars as pl
import psutil
import pytest
import scipy.sparse as sp

from lapwave import scratch
from lapwave.errors import InputError

SIZE = 300_000


def mapped_files():
    gc.collect()
    return {each.path for each in psutil.Process().memory_maps() if each.path.startswith(tempfile.gettempdir())}


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with scratch.using_disk():
        yield


def test_nothing_is_written_unless_the_disk_is_in_use():
    values = np.arange(SIZE)
    assert scratch.kept(values) is values


@pytest.mark.parametrize("dtype", [np.float32, np.int64, complex, "datetime64[ms]"])
def test_an_array_lies_in_a_nameless_file_until_its_last_view_dies(on_disk, tmp_path, dtype):
    values = np.arange(2 * SIZE).reshape(2, -1).T.astype(dtype)
    before = mapped_files()
    open_files = psutil.Process().num_fds()
    view = scratch.kept(values)[1:]
    np.testing.assert_array_equal(view, values[1:])
    assert len(mapped_files() - before) == 1
    assert not list(tmp_path.iterdir()) and psutil.Process().num_fds() == open_files
    del view
    assert mapped_files() <= before


def test_a_frame_keeps_its_types_and_gaps_and_is_not_copied_back(on_disk):
    frame = pl.DataFrame(
        {
            "text": ["a text of more than twelve bytes", None, "é"],
            "number": [1.5, None, 2],
            "day": [date(2024, 1, 1), None, None],
            "level": pl.Series(["b", "a", None], dtype=pl.Categorical),
            "list": [["a"], [], None],
        }
    )[np.arange(SIZE) % 3]
    before = mapped_files()
    moved = scratch.kept(frame)
    assert moved.schema == frame.schema and moved.equals(frame)
    for name in "text", "number":
        column = scratch.kept(frame[name])
        assert column.equals(frame[name], check_names=True) and len(mapped_files() - before) == 2


@pytest.mark.parametrize("is_on_disk", [False, True])
@pytest.mark.parametrize("is_first_sparse", [False, True])
def test_runs_of_rows_make_one_matrix_of_the_first_ones_kind(monkeypatch, is_on_disk, is_first_sparse):
    monkeypatch.setattr(scratch, "CELLS_AT_ONCE", 12)
    monkeypatch.setattr(scratch, "FEWEST_BYTES", 1)
    x = np.arange(33.0).reshape(11, 3)
    with scratch.using_disk(is_on_disk):
        whole = scratch.by_rows(
            (11, 3), lambda run: sp.csr_array(x[run]) if is_first_sparse != bool(run.start) else x[run]
        )
    assert sp.issparse(whole) == is_first_sparse
    np.testing.assert_array_equal(sp.csr_array(whole).toarray(), x)


def test_a_folder_that_cannot_be_written_is_named(on_disk, tmp_path):
    tmp_path.rmdir()
    with pytest.raises(InputError, match="Set TMPDIR"):
        scratch.kept(np.arange(SIZE))
