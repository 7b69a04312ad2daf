import numpy as np
import pytest
import scipy.sparse as sp

from lapwave.data.features import join_blocks, normalize_rows


@pytest.mark.parametrize("hold", [np.array, sp.csr_matrix, sp.coo_array])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32, np.float64])
def test_rows_are_divided_by_their_sum_and_the_input_is_kept(hold, dtype):
    values = np.array([[1, 1], [1, 3], [0, 0]], dtype)
    x = hold(values)
    result = normalize_rows(x)
    assert sp.issparse(result) == sp.issparse(x)
    assert result.dtype == (np.float64 if dtype == np.float64 else np.float32)
    assert sp.csr_array(result).toarray().tolist() == [[0.5, 0.5], [0.25, 0.75], [0, 0]]
    assert np.array_equal(sp.csr_array(x).toarray(), values)


def test_signed_rows_that_sum_to_zero_stay_finite():
    assert normalize_rows([[1.0, -1.0]]).tolist() == [[0.5, -0.5]]


def test_joined_blocks_are_sparse_only_when_mostly_zero():
    ones = np.ones((40, 1))
    assert isinstance(join_blocks([ones, sp.csr_array(ones)]), np.ndarray)
    wide = join_blocks([ones, sp.eye_array(40, format="csr")])
    assert np.array_equal(wide.toarray(), np.hstack([ones, np.eye(40)]))
