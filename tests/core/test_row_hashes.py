from hashlib import sha256

import numpy as np
import pytest

import domi_jax as domi
from domi_jax.core import row_hashes
from domi_jax.core.row_hashes import hash_codes, row_blocks, row_bytes
from domi_jax.data.duplicates import input_codes


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_row_is_hashed_by_all_its_bytes_whatever_the_block_size(dtype, monkeypatch):
    """Many of these rows end in zeros, and the array is not contiguous."""
    monkeypatch.setattr(row_hashes, "_VALUES_AT_ONCE", 20)
    x = np.random.default_rng(0).integers(2, size=(3, 2, 11)).astype(dtype).T
    expected = [int.from_bytes(sha256(row.tobytes()).digest()[:8], "little") for row in x]
    assert hash_codes(row_bytes(row_blocks(x))).tolist() == expected
    rows = np.array([9, 0, 4, 4, 7])
    assert hash_codes(row_bytes(row_blocks(x, rows))).tolist() == [expected[row] for row in rows]


def test_equal_inputs_share_a_code_across_domains_and_signs_of_zero():
    x = np.array([[0.0, 1.0], [-0.0, 1.0], [1.0, 0.0]])
    first, second, third = input_codes(domi.DomainData(x, None, ["a", "b", "a"]))
    assert first == second != third
