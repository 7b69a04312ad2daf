"""Every use of torch's private interface, so that a new release of torch can break only this module.

`tests/kernels/test_internals.py` fails if one of them goes or changes its meaning.
"""

import ctypes
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack, _len_torch_function_stack
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling, is_exporting
from torch.utils import _python_dispatch, _pytree

register_pytree_node = _pytree.register_pytree_node
SequenceKey = _pytree.SequenceKey
tree_leaves = _pytree.tree_leaves
tree_map_only = _pytree.tree_map_only
assert_async = torch._assert_async
# A context in which no `TorchDispatchMode` sees the operations, such as one that counts or replays them.
outside_dispatch_modes = _python_dispatch._disable_current_modes

# A context in which tensors of a subclass are passed to torch's functions as they are.
without_subclass_functions = torch._C.DisableTorchFunctionSubclass
without_torch_functions = torch._C.DisableTorchFunction
segment_reduce = torch._segment_reduce
# It takes a subclass, a shape, and keywords such as `dtype`, and gives a tensor that has no memory.
tensor_without_storage = Tensor._make_wrapper_subclass

Method = TypeVar("Method", bound=type[torch.optim.Optimizer])

_TRACING_MODES = torch._C._TorchDispatchModeKey.PROXY, torch._C._TorchDispatchModeKey.FAKE


_HOOKS = "forward_hooks", "forward_pre_hooks", "backward_hooks", "backward_pre_hooks"
_GLOBAL_HOOKS = [getattr(nn.modules.module, f"_global_{name}") for name in _HOOKS]


class DispatchMode(_python_dispatch.TorchDispatchMode):
    """A mode that sees each of torch's operations. Its first use does not import the compiler, which takes seconds."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


def changes_operands(operator: Any) -> bool:
    """Whether an operator that a `DispatchMode` is shown declares that it writes into any of its operands."""
    return operator._schema.is_mutable


def is_intercepted() -> bool:
    """Whether a mode, autocast or hooks on saved tensors see or change what torch does."""
    if _len_torch_function_stack() or _len_torch_dispatch_stack():
        return True
    return torch.is_autocast_enabled("cpu") or saved_tensor_hooks() is not None


def has_hooks(tensors: Iterable[Tensor], modules: Iterable[nn.Module] = ()) -> bool:
    """Whether the tensors' gradients or the modules' calls are hooked, or those of all modules."""
    if any(_GLOBAL_HOOKS) or any([each._backward_hooks for each in tensors]):  # noqa: C419 (a list is quicker)
        return True
    return any(getattr(each, f"_{name}") for each in modules for name in _HOOKS)


@contextmanager
def without_hooks(tensors: Iterable[Tensor]) -> Iterator[None]:
    """A context in which the hooks on these tensors' gradients are not called."""
    tables = [(table, dict(table)) for each in tensors if (table := each._backward_hooks)]
    try:
        for table, _ in tables:
            table.clear()
        yield
    finally:
        for table, hooks in tables:
            table.update(hooks)


# The compiler of torch 2.11 gives GATv2 wrong gradients through our kernels, and that of 2.12 has not been tried.
COMPILES_KERNELS = torch.__version__ >= "2.13"


def is_symbolic() -> bool:
    """Whether export, tracing, `torch.func` or forward-mode autograd is running: these need plain torch."""
    if _are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return True
    if is_dynamo_compiling():
        return not COMPILES_KERNELS or is_exporting()
    if _is_tracing():
        return True
    # Export and `make_fx` always have a function mode on, and fake tensors a dispatch mode. Counting those is quick.
    return (_len_torch_function_stack() > 0 or _len_torch_dispatch_stack() > 0) and _has_tracing_mode()


def cannot_read_values() -> bool:
    """Whether tensors may be stand-ins without numbers: under `torch.compile`, export, `make_fx` or fake tensors."""
    return torch.compiler.is_compiling() or _has_tracing_mode()


def _has_tracing_mode() -> bool:
    before_dispatch = torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.PreDispatch)
    return before_dispatch or any(torch._C._get_dispatch_mode(key) is not None for key in _TRACING_MODES)


def version_of(tensor: Tensor) -> int:
    """How often the tensor's memory has been changed in place through torch. Inference mode does not count."""
    return 0 if tensor.is_inference() else tensor._version


def is_batched(gradient: Tensor) -> bool:
    """Whether a backward pass was given several gradients at once, as by `jacobian(vectorize=True)`."""
    return torch._C._functorch.is_legacy_batchedtensor(gradient)


def saved_tensor_hooks() -> tuple[Callable[[Tensor], Any], Callable[[Any], Tensor]] | None:
    """The hooks through which autograd now saves tensors, as within a checkpoint, or None."""
    return torch._C._autograd._top_saved_tensors_default_hooks(False)


def stored_entries(matrix: Tensor) -> int:
    """How many entries a sparse tensor stores, in any layout and without merging repeats."""
    return matrix._nnz()


def openmp_function(name: str) -> int:
    """The address of a function of the OpenMP runtime that torch has loaded, or 0 if it has no such function."""
    function = getattr(ctypes.CDLL(torch._C.__file__), name, None)
    return ctypes.cast(function, ctypes.c_void_p).value or 0 if function else 0


def never_compiled(method: Method) -> Method:
    """Strip an optimiser's class of the wrappers that hide its methods from the compiler, and so must import it."""
    for name in "add_param_group", "load_state_dict", "state_dict", "step", "zero_grad":
        setattr(method, name, torch.no_grad()(inspect.unwrap(getattr(method, name))))
    return method


def constant_when_compiled(function: Callable[..., bool]) -> Callable[..., bool]:
    """`torch.compiler.assume_constant_result`, without its import of the compiler, which takes seconds."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function
