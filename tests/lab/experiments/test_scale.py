import math

from fogward_lab.experiments.fleet.scale import run_scale
from fogward_lab.experiments.fleet.tables import scale_table


def test_a_larger_fleet_takes_a_few_more_rounds_and_stays_within_its_traffic():
    scale = run_scale(sizes=(8, 32), seeds=(0,))
    small, large = scale.sizes
    (few,), (many,) = small.runs, large.runs
    assert few.rounds < many.rounds < math.log2(32)
    assert many.lossy_rounds < math.log2(32)
    # Every summary of 66 KB reaches every other node once in ten minutes.
    assert 7 * 66e3 / 600 < few.mean_sent < few.worst_sent < 5e3
    assert 31 * 66e3 / 600 < many.mean_sent < 1.1 * 32 * 66e3 / 600
    assert many.warm_seconds < 5
    assert 32 * 66e3 < large.held_bytes < 2.2 * 32 * 66e3

    table = scale_table(scale)
    assert table.heads == ("", "8 nodes", "32 nodes")
    assert {len(row) for row in table.rows} == {3}
