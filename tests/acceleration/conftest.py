import pytest

from lapwave.acceleration import dense, sizes


@pytest.fixture(autouse=True)
def whatever_the_size(monkeypatch):
    monkeypatch.setattr(sizes, "FEWEST_NUMBERS", 0)
    for name in ("DROPPED", "MULTIPLIED", "ACTIVATED"):
        monkeypatch.setattr(dense, f"_FEWEST_{name}", 1)
