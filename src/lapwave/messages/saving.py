"""Keeping a node tensor for the backward pass, where the same code in plain torch would keep a gathered copy.

Such code is free to change the tensor in place afterwards. Whoever sees that coming can have it copied first.
"""

import threading
import weakref
from contextlib import AbstractContextManager, nullcontext

from torch import Tensor
from torch.autograd.graph import saved_tensors_hooks

from lapwave.kernels.torch_internals import saved_tensor_hooks, version_of


class _Saved:
    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor.detach()
        self.version = version_of(tensor)
        if _watch.saved is not None:
            _watch.saved.add(self)

    def unpacked(self) -> Tensor:
        if version_of(self.tensor) != self.version:
            raise RuntimeError(
                f"A tensor of shape {tuple(self.tensor.shape)} that a fused message reads was changed in place "
                "between the forward and the backward pass. Change a copy of it instead."
            )
        return self.tensor


class _Watch(threading.local):
    # None while nobody watches for changes in place.
    saved: weakref.WeakSet[_Saved] | None = None


_watch = _Watch()


def watch_changes(is_watching: bool) -> None:
    """Say whether this thread will call `copy_if_saved` before each change in place."""
    _watch.saved = weakref.WeakSet() if is_watching else None


def saving_here() -> AbstractContextManager[object]:
    """A context in which autograd saves through us, and through no hooks of the caller's."""
    return saved_tensors_hooks(_Saved, _Saved.unpacked)


def saving() -> AbstractContextManager[object]:
    """The context in which to call an `autograd.Function` that saves node tensors."""
    if _watch.saved is None:
        return nullcontext()
    hooks = saved_tensor_hooks()
    if hooks is None:
        return saving_here()
    # What another's hooks hold, as a checkpoint's do, can be neither copied later nor checked.
    pack, unpack = hooks
    return saved_tensors_hooks(lambda tensor: pack(tensor.detach().clone()), unpack)


def shares_memory(a: Tensor, b: Tensor) -> bool:
    try:
        return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()
    except RuntimeError:  # One has no memory of its own, as a sparse tensor or PyG's `EdgeIndex`.
        return False


def copy_if_saved(changing: Tensor) -> None:
    for saved in _watch.saved or ():
        if shares_memory(saved.tensor, changing):
            saved.tensor = saved.tensor.clone()
            saved.version = version_of(saved.tensor)
