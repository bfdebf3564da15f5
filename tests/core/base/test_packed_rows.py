import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fogward_core.base.packed_rows import PackedRows
from tests.untimed import untimed


def unpacked(values):
    table = PackedRows(2, len(values))
    table[np.array([1])] = np.array([values], np.float32)
    untouched, row = table[np.arange(2)]
    assert not untouched.any()
    return row


def test_whole_numbers_up_to_2048_are_exact():
    assert unpacked(range(2049)).tolist() == list(range(2049))


@untimed
@given(st.floats(1e-6, 1e13))
def test_any_other_is_close(value):
    assert abs(unpacked([value])[0] / value - 1) < 0.0005


def test_what_is_out_of_range_goes_to_its_end():
    *small, large, endless = unpacked([-0.0, -3, 1e-9, 1e30, np.inf])
    assert small == [0, 0, 0]
    assert 1e13 < large == endless < 2e13
