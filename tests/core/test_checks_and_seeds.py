import numpy as np
import pytest

from domi_jax.core.errors import DomiError, check_choice, check_count, check_positive, check_share
from domi_jax.core.seeds import derive


@pytest.mark.parametrize(
    ("check", "good", "bad"),
    [
        (lambda o, v: check_count(o, v, 1, 5), [1, np.int64(5)], [0, 6, 2.0, True, "3", None]),
        (check_share, [1, np.float32(0.5)], [0, 1.01, float("nan"), True, "0.5"]),
        (check_positive, [1e-9, 7], [0, -1, float("inf"), None]),
        (lambda o, v: check_choice(o, v, ["dpp", "greedy"]), ["dpp"], ["DPP", None, ["dpp"]]),
    ],
)
def test_a_check_names_the_option_and_the_value(check, good, bad):
    for value in good:
        check("knob", value)
    for value in bad:
        with pytest.raises(DomiError, match="knob") as caught:
            check("knob", value)
        assert repr(value) in str(caught.value)


def test_each_seed_and_purpose_has_its_own_31_bit_stream():
    seeds = {derive(seed, name, i) for seed in range(10) for name in "ab" for i in range(10)}
    assert len(seeds) == 200
    assert all(0 <= seed < 2**31 for seed in seeds)
    assert derive(np.int64(3), "a") == derive(3, "a")
