import numba

from lapwave.kernels import clock


def test_the_clock_stands_still_in_nested_pauses(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(clock, "_pauses", clock._Pauses())
    monkeypatch.setattr(clock.time, "monotonic", lambda: now[0])
    now[0] += 1
    with clock.paused():
        now[0] += 10
        with clock.paused():
            now[0] += 100
        assert clock.working_time() == 1
    now[0] += 2
    assert clock.working_time() == 3


def test_compiling_is_a_pause_and_running_is_not():
    double = numba.njit(lambda x: 2 * x)
    before = clock._pauses.seconds
    double(1)
    compiled = clock._pauses.seconds
    double(2)
    assert before < compiled == clock._pauses.seconds
