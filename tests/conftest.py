import os
from pathlib import Path

import pytest
import torch

# Two test workers with two threads each would fight over a two-core machine.
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)

# Triton reads this once, when it is imported, and torch may import it in any test.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("LAPWAVE_DATA"):
        pytest.skip("LAPWAVE_DATA is not set")
    return Path(os.environ["LAPWAVE_DATA"])


@pytest.fixture
def lapwave(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder, and gives what it printed or, if it is to fail, its complaint."""
    from lapwave.cli import main  # Not before Triton's variable is set.

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return err if status else out

    return run


@pytest.fixture
def command_words():
    """Messages name options as flags."""
    from lapwave.wording import for_the_command

    with for_the_command():
        yield


@pytest.fixture
def notes():
    """Gives the texts of the notes that were made since it was last called."""
    from lapwave.notes import collecting

    def take():
        texts = list(map(str, collected))
        collected.clear()
        return texts

    with collecting() as collected:
        yield take


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def triton_device():
    """Where the Triton kernels' tensors live: on the GPU, or on the CPU for Triton's interpreter."""
    pytest.importorskip("triton")
    return "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def messages_are_fused_on_small_graphs(monkeypatch):
    monkeypatch.setattr("lapwave.messages.edges.FEWEST_EDGES", 2)


@pytest.fixture(scope="session", autouse=True)
def _one_fold():
    """Nearly all data here have few labels, and each search would fit every candidate four times."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("lapwave.learn.task.further_folds", lambda *_: [])
        yield


@pytest.fixture
def cross_validating(monkeypatch):
    from lapwave.data.splits import further_folds

    monkeypatch.setattr("lapwave.learn.task.further_folds", further_folds)
