"""The state of training after an epoch, kept on disk as a run is, and so replaced whole or not at all."""

import json
import logging
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.kernels.torch_internals import tree_map_only
from lapwave.storage.runs import MANIFEST, RUN, delete_run, read_run, understanding, write_run
from lapwave.wording import either, option

CHECKPOINT_FOLDER = "checkpoint"
_PIECE = 1 << 20
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    """A folder for `train` to keep its state in.

    Attributes:
        identity: JSON that tells this training from any other, such as its settings and checksums of its data.
            A checkpoint that differs in any item is refused, by the item's name.
        resume: go on from the checkpoint in the folder, if there is one. Otherwise one that is there is refused.
    """

    folder: Path
    identity: Mapping[str, Any]
    resume: bool = False

    def load(self) -> dict[str, Any] | None:
        """What `save` was last given, or None to start from the beginning."""
        RUN.check_destination(self.folder, overwrite=True)
        if not (self.folder / MANIFEST).exists():
            if self.resume:
                _log.warning("%s holds no checkpoint, so training starts from the beginning.", self.folder)
            return None
        saved = read_run(self.folder)
        if "training" not in saved:
            raise InputError(f"{self.folder} holds a finished run. Choose another folder for checkpoints.")
        afresh = "start again " + either("with --overwrite", "in an empty folder")
        if not self.resume:
            raise InputError(
                f"{self.folder} holds a checkpoint. Go on from it with {option('resume', True)}, or {afresh}."
            )
        with understanding(self.folder):
            if names := differences(saved["identity"], json.loads(json.dumps(self.identity))):
                raise InputError(
                    f"The checkpoint in {self.folder} is from another training, which differs in: {', '.join(names)}. "
                    f"Resume with the same data and settings, or {afresh} and without {option('resume')}."
                )
            _log.warning("Going on from the checkpoint in %s.", self.folder)
            return tree_map_only(np.ndarray, torch.tensor, saved["training"])

    def save(self, state: Mapping[str, Any]) -> None:
        """Replace the checkpoint by `state`, which is JSON with tensors in it."""
        arrays = tree_map_only(Tensor, lambda tensor: tensor.numpy(force=True), state)
        write_run(self.folder, {"identity": self.identity, "training": arrays}, {}, overwrite=True)


def discard_checkpoint(folder: Path) -> None:
    """Delete a checkpoint's own files, and its folder if that leaves it empty. A finished run there is left alone."""
    delete_run(folder, key="training")


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """The names of the items in which two identities differ."""
    return [name for name in {**one, **other} if one.get(name) != other.get(name)]


def checksum(tensors: Iterable[Tensor]) -> int:
    """CRC-32 of the values, read piece by piece, since they may be mapped from a file or be one value expanded."""
    crc = 0
    for tensor in tensors:
        values = tensor[:1] if tensor.stride() == (0,) else tensor.detach()
        for piece in values.split(max(1, _PIECE // max(1, values.shape[1:].numel()))):
            crc = zlib.crc32(piece.contiguous().numpy(force=True), crc)
    return crc
