import numpy as np
import pytest

from lapwave.tables.cells.sentinels import sentinel_codes


def columns():
    rng = np.random.default_rng(0)
    return {
        "temperature": rng.normal(20, 3, 2000).round(1),
        "counts": rng.poisson(3, 2000).astype(float),
        "rain": (rng.lognormal(0, 1, 2000) * (rng.random(2000) < 0.05)).round(1),
        "ratings": rng.integers(1, 6, 2000).astype(float),
        "flags": rng.integers(0, 2, 2000).astype(float),
    }


@pytest.mark.parametrize("codes", [[-999], [999.9], [65535], [-127], [999999], [6553.5], [1e20], [-9999, -999, 9999]])
@pytest.mark.parametrize("copies", [1, 300])
def test_codes_are_found(codes, copies):
    for name, values in columns().items():
        coded = np.r_[values, np.repeat(codes, copies), np.nan].astype(np.float32)
        assert sentinel_codes(coded) == pytest.approx(codes), name


def test_weaker_forms_need_repeats():
    values = columns()
    incomes = np.random.default_rng(0).lognormal(10, 1, 2000)
    assert sentinel_codes(np.r_[values["temperature"], [-200] * 30]).tolist() == [-200]
    assert sentinel_codes(np.r_[values["temperature"], [-1] * 30]).tolist() == [-1]
    assert sentinel_codes(np.r_[values["ratings"], [99] * 30]).tolist() == [99]
    assert sentinel_codes(np.r_[incomes, [-999] * 30]).tolist() == [-999]
    assert sentinel_codes(np.r_[values["temperature"], [999.9] * 30, 4321]).tolist() == [999.9]
    assert not len(sentinel_codes(np.r_[values["temperature"], -200]))


def test_real_values_are_no_codes():
    rng = np.random.default_rng(1)
    real = [
        *columns().values(),
        np.r_[rng.normal(60, 2, 1000), np.zeros(100)],
        np.r_[rng.random(1000), np.full(200, 1500)],
        rng.normal(1000, 10, 5000).round(1),
        rng.normal(90, 10, 5000).clip(0, 99.9),
        rng.choice([9, 19, 49, 99, 199, 999], 500),
        rng.choice([16, 32, 64, 128, 256, 1024], 500),
        rng.choice([0, 255], 500),
        rng.choice([-1, 0, 1], 500),
        rng.choice([-1, 1, 2], 500),
        rng.integers(-1, 100, 5000),
        rng.lognormal(50, 1, 500),
        np.array([]),
        *(rng.pareto(1.2, 500).round() for _ in range(100)),
    ]
    assert [place for place, values in enumerate(real) if len(sentinel_codes(values))] == []
