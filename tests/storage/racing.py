"""Let processes write to one place at the same moment: python racing.py FOLDER PROCESSES ROUNDS.

It runs by itself, since forking is not safe beside torch's threads.
"""

import multiprocessing
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np

from lapwave.errors import InputError
from lapwave.storage import stores
from lapwave.storage.files import write_file
from lapwave.storage.runs import read_run, write_run


def save_run(out, writer, overwrite):
    write_run(out, {"w": np.full(9, writer)}, {"a.csv": bytes([writer]), f"only-{writer}": b""}, overwrite)


def load_run(out):
    return read_run(out)["w"][0]


def run_files(out, writer):
    assert (out / "a.csv").read_bytes() == bytes([writer]) and (out / f"only-{writer}").exists()
    return 4


def save_store(out, writer, overwrite):
    stores.STORE.check_destination(out, overwrite)
    with stores.writing_store(out, overwrite) as (draft, contents):
        (draft / "file").write_bytes(bytes([writer]))
        contents["writer"] = writer


def load_store(out):
    def read(folder):
        stores.checked_files(folder, contents := stores.read_contents(folder))
        return contents["writer"]

    return stores.STORE.read_whole(out, read)


def save_file(out, writer, overwrite):
    write_file(out / "a.csv", [bytes([writer])] * 9, overwrite)


def load_file(out):
    (writer,) = set((out / "a.csv").read_bytes())
    return writer


KINDS = {
    "run": (save_run, load_run, run_files),
    "store": (save_store, load_store, lambda out, writer: 2),
    "file": (save_file, load_file, lambda out, writer: 1),
}


def compete(writer, places, barrier, saved):
    for index, (kind, out, overwrite) in enumerate(places):
        save, load, _ = KINDS[kind]
        barrier.wait(60)
        with suppress(InputError):
            save(out, writer, overwrite)
            saved[index * barrier.parties + writer] = True
        for _ in range(20 if saved[index * barrier.parties + writer] else 0):
            load(out)  # Others are still saving.


def main(folder, processes, rounds):
    places = [
        (kind, folder / f"{kind}-{overwrite}-{number}", overwrite)
        for kind in KINDS
        for overwrite in (False, True)
        for number in range(rounds)
    ]
    context = multiprocessing.get_context("fork")
    saved = context.Array("b", len(places) * processes)
    barrier = context.Barrier(processes)
    writers = [context.Process(target=compete, args=(each, places, barrier, saved)) for each in range(processes)]
    for process in writers:
        process.start()
    for process in writers:
        process.join()
        assert process.exitcode == 0
    for (kind, out, overwrite), outcomes in zip(places, np.reshape(saved[:], (-1, processes)), strict=True):
        _, load, count_files = KINDS[kind]
        winner = load(out)
        assert outcomes[winner] and len(list(out.iterdir())) == count_files(out, winner), out
        assert overwrite or outcomes.sum() == 1, out
        assert not overwrite or kind == "store" or outcomes.all(), out
    print(f"{len(places)} races left one whole result each.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
