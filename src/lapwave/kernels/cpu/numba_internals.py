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
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler

# Numba's stubs describe an intrinsic's definition, which takes one argument more than its callers pass.
intrinsic: Callable[..., Any] = extending.intrinsic


class _Unfinished(JITCodeLibrary):
    """Code that is only linked into its callers. Numba would optimise it and make machine code at every level."""

    @property
    def codegen(self) -> Any:
        return _WithoutEnvironments(self._codegen)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _WithoutEnvironments:
    """A code generator that does not tell machine code about its Python objects, where there is neither."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _ForLinking(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, library or _Unfinished(target.codegen(), "unfinished"), *others)


_jit: Callable[..., Any] = functools.partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)
# For functions that only compiled code calls. They count no references, which threads would contend for.
_internal: Callable[..., Any] = functools.partial(_jit, no_cpython_wrapper=True, _nrt=False, pipeline_class=_ForLinking)

inline: Callable[..., Any] = _internal(forceinline=True)
# For functions that Python calls. They run without the interpreter's lock.
without_lock: Callable[..., Any] = _jit(nogil=True)

_INT64 = ir.IntType(64)
# Two cache lines lie between the counters of two threads.
_COUNTER_WORDS = 16

_workers: dict[str, Any] = {}
_compiling = threading.Lock()


def cpu_features() -> list[str]:
    """The features that code is compiled for, such as "+avx": the host's, or those in NUMBA_CPU_FEATURES."""
    chosen = vars(numba.config)["CPU_FEATURES"]
    return (get_host_cpu_features() if chosen is None else chosen).split(",")


def cpu_name() -> str:
    """LLVM's name for the processor that code is compiled for: the host's, or that in NUMBA_CPU_NAME."""
    chosen = vars(numba.config)["CPU_NAME"]
    return binding.get_host_cpu_name() if chosen is None else chosen


def machine_code(module: Any) -> Any:
    """An engine that holds an LLVM module, compiled for the processor that Numba compiles for."""
    with _compiling:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        target = binding.Target.from_triple(binding.get_process_triple())
        machine = target.create_target_machine(cpu_name(), ",".join(cpu_features()), jit=True)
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
    compiled = without_lock(function)
    with contextlib.suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled.enable_caching()
    return compiled


def add_worker(name: str, body: Any) -> None:
    """Make `body(part, parts, *arguments)` known to `share`."""
    # Symbols are told apart by name and by a counter, which repeats in code cached by another process.
    body.__qualname__ = f"{name}_body"
    _workers[name] = _internal(body)


def c_function(function: Any, signature: str) -> Any:
    """Compile a function now, for C to call at its `address`."""
    return numba.cfunc(signature, error_model="numpy")(function)


def _word(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _INT64.as_pointer())


def _call(builder: Any, address: Any, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)


@intrinsic
def word_at(typing: Any, address: Any) -> Any:
    """The int64 at an address, which another thread may write."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_word(builder, values[0]), "acquire", 8)

    return types.int64(types.int64), emit


@intrinsic
def replace_word(typing: Any, address: Any, expected: Any, new: Any) -> Any:
    """Write the new int64 if the expected one is there, atomically. Gives the one that was there."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(_word(builder, values[0]), *values[1:], "seq_cst"), 0)

    return types.int64(types.int64, types.int64, types.int64), emit


@intrinsic
def call_address(typing: Any, address: Any, *arguments: Any) -> Any:
    """Call a C function of whole numbers and pointers, and ignore its result."""
    kinds = types.StarArgTuple.from_types([types.int64] * len(arguments))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _call(builder, values[0], ir.VoidType(), *cgutils.unpack_tuple(builder, values[1]))

    return types.void(types.int64, kinds), emit


@intrinsic(prefer_literal=True)
def share(typing: Any, name: Any, team: Any, threads: Any, parts: Any, arguments: Any) -> Any:
    """Run all parts of the named worker, on so many threads of a `Team`."""
    worker = _workers[name.literal_value]
    kinds = types.int64, types.int64, *arguments
    worker.compile(kinds)
    compiled = worker.overloads[kinds]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _, team, threads, parts, packed = values
        context.add_linking_libs([compiled.library])
        fork, ask_number, flags = (builder.load(builder.gep(_word(builder, team), [_INT64(i)])) for i in range(3))
        words = builder.mul(threads, _INT64(_COUNTER_WORDS))
        counters = builder.alloca(_INT64, words)
        cgutils.memset(builder, counters, builder.mul(words, _INT64(8)), 0)
        is_parallel = builder.icmp_signed(">", threads, _INT64(1))
        fields = [builder.select(is_parallel, ask_number, _INT64(0)), threads, parts, counters, packed]
        shared = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, fields))
        body = _taking_parts(context, builder.module, shared.type, compiled)
        with builder.if_else(is_parallel) as (many, one):
            with many:
                _call(builder, fork, ir.VoidType(), body, shared, builder.trunc(threads, cgutils.int32_t), flags)
            with one:
                builder.call(body, [shared, _INT64(0)])

    return types.void(name, team, threads, parts, arguments), emit


def _taking_parts(context: Any, module: Any, shared: Any, compiled: Any) -> Any:
    """Emit what each thread runs. It draws parts from its own run's counter, and then from each other's.

    Our pool passes the thread's number. OpenMP passes only the first argument, and is asked for the number.
    """
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [shared, _INT64]), "take_parts")
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    ask_number, threads, parts, counters, packed = cgutils.unpack_tuple(builder, builder.load(function.args[0]), 5)
    number = cgutils.alloca_once_value(builder, function.args[1])
    with builder.if_then(builder.icmp_unsigned("!=", ask_number, _INT64(0))):
        builder.store(builder.zext(_call(builder, ask_number, cgutils.int32_t), _INT64), number)
    with cgutils.for_range(builder, threads) as loop:
        run = builder.urem(builder.add(builder.load(number), loop.index), threads)
        first, stop = (builder.udiv(builder.mul(parts, builder.add(run, _INT64(i))), threads) for i in range(2))
        counter = builder.gep(counters, [builder.mul(run, _INT64(_COUNTER_WORDS))])
        take, work, done = (function.append_basic_block() for _ in range(3))
        builder.branch(take)
        builder.position_at_end(take)
        part = builder.add(first, builder.atomic_rmw("add", counter, _INT64(1), "monotonic"))
        builder.cbranch(builder.icmp_signed("<", part, stop), work, done)
        builder.position_at_end(work)
        passed = [part, parts, *cgutils.unpack_tuple(builder, packed, len(compiled.signature.args) - 2)]
        context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, passed)
        builder.branch(take)
        builder.position_at_end(done)
    builder.ret_void()
    return function
