"""A device other than the CPU, for machines that have none.

It goes by the name `meta`, but its tensors hold numbers. Like a GPU it has no tuned kernels of the CPU's, and refuses
operands on the host and conversion to NumPy. Like Apple's `mps`, it can refuse float64.
"""

from concurrent.futures import Executor, Future
from contextlib import contextmanager
from importlib import import_module
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from lapwave.learn.recipes import Recipe
from lapwave.sparse import backends

DEVICE = torch.device("meta")
aten = torch.ops.aten
_CROSSING = (aten.copy_.default, aten._to_copy.default)
_INDEXING = (aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default)


class Remote(torch.Tensor):
    is_meta = False
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()} if not held.is_sparse else {}
        tensor = cls._make_wrapper_subclass(cls, held.shape, dtype=held.dtype, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), named=None):
        raise RuntimeError("The simulated device is used outside its block.")

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert a tensor on a device to numpy")
        return self.held.numpy(force=True).copy()

    def tolist(self):
        return self.held.tolist()

    def __repr__(self):
        return f"Remote({self.held})"


class _Operations(TorchDispatchMode):
    def __init__(self, float64):
        super().__init__()
        self.float64 = float64
        self.count = 0

    def __torch_dispatch__(self, function, types, arguments=(), named=None):
        named = dict(named or {})
        operands = arguments[:1] if function in _INDEXING else (arguments, named)
        tensors = [leaf for leaf in tree_leaves(operands) if isinstance(leaf, torch.Tensor)]
        reads = any(isinstance(leaf, Remote) for leaf in tree_leaves((arguments, named)))
        writes = named["device"] == DEVICE if named.get("device") else reads
        if not reads and not writes:
            return function(*arguments, **named)
        if reads and function not in _CROSSING and any(tensor.is_cpu and tensor.dim() for tensor in tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {function}")
        self.count += 1
        on_host = named | {"device": torch.device("cpu")} if named.get("device") else named
        held, on_host = tree_map_only(Remote, lambda tensor: tensor.held, (arguments, on_host))
        results = function(*held, **on_host)
        if function is aten.copy_.default:
            return arguments[0]
        if not writes:
            return results
        return return_and_correct_aliasing(function, arguments, named, tree_map_only(torch.Tensor, self.put, results))

    def put(self, result):
        if result.dtype in (torch.float64, torch.complex128) and not self.float64:
            raise TypeError("The device does not support float64.")
        return Remote(result)


class _Constructors(TorchFunctionMode):
    """These would make a tensor without numbers, before any operation is dispatched."""

    def __torch_function__(self, function, types, arguments=(), named=None):
        named = named or {}
        if function is torch.Tensor.new_tensor and isinstance(arguments[0], Remote):
            return torch.tensor(arguments[1], **{"dtype": arguments[0].dtype} | named).to(DEVICE)
        if function in (torch.tensor, torch.as_tensor) and named.get("device") in (DEVICE, DEVICE.type):
            return function(*arguments, **named | {"device": "cpu"}).to(DEVICE)
        return function(*arguments, **named)


class _Inline(Executor):
    """The device exists only in the thread that simulates it."""

    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


@contextmanager
def simulated_device(float64=True):
    """Within this block, `DEVICE` computes, and stands for any GPU that an estimator or command is given.

    It gives an object with the `count` of operations done there.
    """
    lacking = set() if float64 else {DEVICE.type}
    with (
        patch.object(backends, "WITHOUT_FLOAT64", lacking),
        patch("lapwave.devices._named_gpu", lambda *_: DEVICE),
        # A sketch on the real `meta` draws no random numbers.
        patch.object(Recipe, "sketch", torch.random.fork_rng([])(Recipe.sketch)),
        patch("lapwave.graph.loader.ThreadPoolExecutor", lambda _: _Inline()),
        patch.object(import_module("torch.optim.adam"), "_device_dtype_check_for_fused"),
        patch.object(import_module("torch.optim.sgd"), "_device_dtype_check_for_fused"),
        _Constructors(),
        _Operations(float64) as operations,
    ):
        yield operations
