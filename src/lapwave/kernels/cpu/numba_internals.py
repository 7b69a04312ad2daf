"""Every use of what Numba does not document: options of its compiler, its cache's keys, and `numba.core`.

`lanes`, `tiles` and `shuffles` emit LLVM's instructions through `numba.extending`, and take the rest from here.
`tests/kernels/test_internals.py` fails if one of these goes or changes its meaning.
"""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding
from llvmlite import ir as ir
from numba import extending, types
from numba.core import cgutils as cgutils
from numba.core.codegen import get_host_cpu_features

# Numba's stubs describe an intrinsic's definition, which takes one argument more than its callers pass.
intrinsic: Callable[..., Any] = extending.intrinsic

_jit: Callable[..., Any] = functools.partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)
# For functions that only compiled code calls. They count no references, which threads would contend for.
_internal: Callable[..., Any] = functools.partial(_jit, no_cpython_wrapper=True, _nrt=False)

inline: Callable[..., Any] = _internal(forceinline=True)

_workers: dict[str, Any] = {}
_compiling = threading.Lock()


def cpu_features() -> list[str]:
    """The features that code is compiled for, such as "+avx": the host's, or those in NUMBA_CPU_FEATURES."""
    chosen = vars(numba.config)["CPU_FEATURES"]
    return (get_host_cpu_features() if chosen is None else chosen).split(",")


def machine_code(module: Any) -> Any:
    """An engine that holds an LLVM module, compiled for the processor that Numba compiles for."""
    with _compiling:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        target = binding.Target.from_triple(binding.get_process_triple())
        chosen = vars(numba.config)["CPU_NAME"]
        processor = binding.get_host_cpu_name() if chosen is None else chosen
        machine = target.create_target_machine(processor, ",".join(cpu_features()), jit=True)
        parsed = binding.parse_assembly(str(module))
        parsed.triple = target.triple
        parsed.data_layout = str(machine.target_data)
        passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=1))
        passes.getModulePassManager().run(parsed, passes)
        engine = binding.create_mcjit_compiler(parsed, machine)
        engine.finalize_object()
        return engine


def on_disk(function: Any, key: str) -> Any:
    """Compile a function on first use, and keep it in a file named after `key`."""
    # One file for each signature: processes that add signatures to one file can mix up their code.
    function.__qualname__ = key
    compiled = _jit(nogil=True)(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled.enable_caching()
    return compiled


def add_worker(name: str, body: Any) -> None:
    """Make `body(part, parts, *arguments)` known to `share`."""
    # Symbols are told apart by name and by a counter, which repeats in code cached by another process.
    body.__qualname__ = f"{name}_body"
    _workers[name] = _internal(body)


@intrinsic(prefer_literal=True)
def share(typing: Any, name: Any, fork: Any, threads: Any, parts: Any, counter: Any, arguments: Any) -> Any:
    """Call `GOMP_parallel` on a C function that runs parts of the named worker until none is left."""
    worker, kinds = _workers[name.literal_value], (types.int64, types.int64, *arguments)
    worker.compile(kinds)
    compiled = worker.overloads[kinds]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _, fork, threads, parts, counter, packed = values
        context.add_linking_libs([compiled.library])
        next_part = context.make_array(signature.args[4])(context, builder, counter).data
        shared = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, [parts, next_part, packed]))

        body = ir.Function(builder.module, ir.FunctionType(ir.VoidType(), [shared.type]), "take_parts")
        body.linkage = "internal"
        entry, take, work, done = (body.append_basic_block() for _ in range(4))
        inner = ir.IRBuilder(entry)
        count, pointer, unpacked = cgutils.unpack_tuple(inner, inner.load(body.args[0]), 3)
        inner.branch(take)
        inner.position_at_end(take)
        part = inner.atomic_rmw("add", pointer, count.type(1), "monotonic")
        inner.cbranch(inner.icmp_signed("<", part, count), work, done)
        inner.position_at_end(work)
        passed = [part, count, *cgutils.unpack_tuple(inner, unpacked, len(arguments))]
        context.call_internal_no_propagate(inner, compiled.fndesc, compiled.signature, passed)
        inner.branch(take)
        inner.position_at_end(done)
        inner.ret_void()

        with builder.if_else(builder.icmp_signed(">", threads, threads.type(1))) as (many, one):
            with many:
                int32 = cgutils.int32_t
                parallel = ir.FunctionType(ir.VoidType(), [body.type, shared.type, int32, int32])
                target = builder.inttoptr(fork, parallel.as_pointer())
                builder.call(target, [body, shared, builder.trunc(threads, int32), int32(0)])
            with one:
                builder.call(body, [shared])

    return types.void(name, fork, threads, parts, counter, arguments), emit
