import pytest

from tests.fuzzing import PARSERS, new_node, run_case

CASES = 60


@pytest.mark.parametrize("parser", PARSERS)
def test_damaged_messages_raise_nothing_but_input_errors_and_upset_no_node(parser):
    node = new_node()
    fruitful = sum(run_case(parser, seed, node) > 0 for seed in range(CASES))
    assert fruitful > CASES / 3  # or the damage is so great that the parser is hardly entered
