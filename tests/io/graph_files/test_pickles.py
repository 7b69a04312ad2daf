import io
import os
import pickle
from collections import defaultdict

import numpy as np
import pytest
import scipy.sparse

from lapwave.errors import InputError
from lapwave.io.datasets import load_dataset
from lapwave.io.graph_files.pickles import read_pickle


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def round_trip(value):
    return read_pickle(io.BytesIO(pickle.dumps(value, protocol=4)))


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "i1", "bool"])
@pytest.mark.parametrize("order", "CF")
def test_arrays(dtype, order):
    array = np.arange(6).reshape(2, 3).astype(dtype, order=order)
    np.testing.assert_array_equal(round_trip(array), array)


def test_matrices_and_adjacency_lists():
    assert round_trip(scipy.sparse.csr_matrix([[0, 2], [3, 0]])).toarray().tolist() == [[0, 2], [3, 0]]
    assert round_trip(defaultdict(list, {0: [1], 1: [0]})) == {0: [1], 1: [0]}


def test_indices_out_of_bounds_are_refused():
    matrix = scipy.sparse.csr_array(np.eye(2))
    matrix.indices[0] = 7
    with pytest.raises(ValueError, match="must be < 2"):
        round_trip(matrix)


def test_code_in_a_planetoid_file_is_not_run(tmp_path):
    for part in ("graph", "allx"):
        (tmp_path / f"ind.toy.{part}").write_bytes(pickle.dumps(MakesFolder(tmp_path / "ran")))
    (tmp_path / "ind.toy.test.index").write_text("0\n")
    with pytest.raises(InputError, match=r"asks to run \w+\.mkdir"):
        load_dataset(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["adj_matrix", "adj_data", "train_masks"])
def test_code_in_an_npz_file_is_not_run(tmp_path, name):
    layout = {"adj_matrix": {}, "adj_data": {"adj_indptr": [0]}, "train_masks": {"edges": [[0, 1]]}}[name]
    np.savez(tmp_path / "toy.npz", **layout, **{name: MakesFolder(tmp_path / "ran")})
    with pytest.raises(InputError, match="pickle"):
        load_dataset(tmp_path / "toy.npz")
    assert not (tmp_path / "ran").exists()
