import fuzz
import pytest


@pytest.mark.parametrize("first", range(0, 200, 25))
def test_a_healed_network_finishes_converges_and_counts_nothing_twice(first):
    for seed in range(first, first + 25):
        try:
            fuzz.check(seed)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error
