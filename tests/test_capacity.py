import psutil
import pytest
import torch

from lapwave import capacity

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("groups", "files", "limits"),
    [
        ("0::/\n", {"memory.max": "1000\n"}, [1000]),
        ("0::/pod/job\n", {"pod/job/memory.max": "max\n", "pod/memory.max": "2000\n"}, [2000]),
        ("5:cpu:/other\n4:memory:/docker/1\n", {"memory/memory.limit_in_bytes": "3000\n"}, [3000]),
        (None, {}, []),
    ],
)
def test_limits_are_read_from_the_control_group_and_those_above(tmp_path, groups, files, limits):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(capacity.container_limits(tmp_path)) == limits


def test_room_is_within_the_container_and_shared_among_local_processes(monkeypatch):
    alone = capacity.room(CPU)
    assert 0 < alone < psutil.virtual_memory().total
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert capacity.room(CPU) < alone / 4
    monkeypatch.setattr(capacity, "container_limits", lambda root: [10**6])
    assert capacity.room(CPU) == 0
