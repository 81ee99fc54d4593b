"""The `wasm` engine: the WebAssembly build of QuickJS-ng that `quickjs-rs` ships, run by wasmtime.

The guest is booted once, in the fork server. Each run starts from a copy of the memory as it was then.
"""

import json
import struct
import sys
from collections.abc import Callable
from functools import partial
from importlib import resources, util
from pathlib import Path
from typing import Any, NamedTuple

import wasmtime

from sandbox.worker.engine import EngineError, boot_source, lazy_sources

# This build has no stack check of its own, so deep recursion is a trap, which a script cannot catch.
_STACK_BYTES = 2 * 2**20  # the most that wasmtime allows
_SPARE_BYTES = 2**19  # of free heap in the image, so that a small script needs no new instance
_PAGE_BYTES = 2**16
_CHUNK_BYTES = 2**14
_SLOTS_BYTES = 20  # see wasm.wat
_WASI_BAD_DESCRIPTOR = 8
# Answered with a zero and nothing else: no time, no entropy, no module.
_IGNORED_IMPORTS = ("clock_time_get", "random_get", "host_module_normalize", "host_module_load")
# Polled in every loop, so it must not cross into Python. The server keeps the deadline.
_NEVER_INTERRUPT = '(module (func (export "host_interrupt") (result i32) (i32.const 0)))'

_ENTRY_POINTS = """{
  const { escaped } = globalThis;
  delete globalThis.escaped;
  // This build compiles template literals, the guest's too, into calls of this method.
  Object.defineProperty(String.prototype, "concat", { writable: false, configurable: false });
  const guarded = (entry) => (kind, number, clock, text) => {
    try { return entry(kind, number, clock, text); } catch (thrown) { escaped(`${thrown}`); }
  };
  [guarded(exported("deliver")), guarded(exported("advance"))];
}"""


class _Image(NamedTuple):
    """A booted guest."""

    size: int
    chunks: list[tuple[int, bytes]]  # the memory above the stack, by address
    deliver: int
    advance: int
    slots: int


class WasmEngine:
    """Has one runtime at a time: starting another ends the one before."""

    locates_variables = False

    def __init__(self) -> None:
        engine = wasmtime.Engine(_config())
        self._modules = (
            wasmtime.Module(engine, _NEVER_INTERRUPT),
            wasmtime.Module(engine, _read_quickjs()),
            wasmtime.Module(engine, resources.files(__package__).joinpath("wasm.wat").read_text("utf-8")),
        )
        self._linker = wasmtime.Linker(engine)
        self._linker.allow_shadowing = True
        for needed in self._modules[1].imports:
            assert needed.name and isinstance(needed.type, wasmtime.FuncType)
            answer = 0 if needed.name in _IGNORED_IMPORTS else _WASI_BAD_DESCRIPTOR if needed.type.results else None
            function = self._host_call if needed.name == "host_call" else partial(_constant, answer)
            self._linker.define_func(needed.module, needed.name, needed.type, function)
        self._emit: Callable[[str], None]
        self._instance = _Instance(self._linker, *self._modules)
        self._image = self._instance.boot()

    def start(self, memory_limit_bytes: int, emit: Callable[[str], None]) -> "WasmEngine":
        if self._instance.has_trapped or self._instance.size > self._image.size:  # a memory cannot shrink
            self._instance.close()
            self._instance = _Instance(self._linker, *self._modules)
        self._instance.restore(self._image, memory_limit_bytes)
        self._emit = emit
        return self

    def step(self, kind: int, number: int, clock: float, text: str) -> str:
        image, instance = self._image, self._instance
        frame = (float(kind), float(number), float(clock), *instance.write(text))
        return instance.read(*instance.call("step", image.deliver, image.advance, image.slots, *frame)).decode()

    def _host_call(self, name: int, name_size: int, this: int, count: int, arguments: int) -> int:
        instance = self._instance
        text = instance.read(*instance.call("read", instance.read_handle(arguments))).decode()
        if instance.read(name, name_size) == b"escaped":
            raise EngineError(text)
        self._emit(text)
        return int(instance.call("new_undefined"))


class _Instance:
    def __init__(self, linker: wasmtime.Linker, env: wasmtime.Module, quickjs: wasmtime.Module, step: wasmtime.Module):
        self.has_trapped = False
        self._store = store = wasmtime.Store(linker.engine)
        linker.define_instance(store, "env", linker.instantiate(store, env))
        guest = linker.instantiate(store, quickjs)
        linker.define_instance(store, "quickjs", guest)
        self._exports: dict[str, Any] = {**guest.exports(store), **linker.instantiate(store, step).exports(store)}
        self._memory: wasmtime.Memory = self._exports["memory"]

    @property
    def size(self) -> int:
        return self._memory.data_len(self._store)

    def call(self, name: str, *arguments: float) -> Any:
        try:
            return self._exports[name](self._store, *arguments)
        except wasmtime.Trap as trap:
            self.has_trapped = True
            if trap.trap_code == wasmtime.TrapCode.UNREACHABLE:  # how Rust, and wasm.wat, fail to allocate
                raise MemoryError from None
            # The stack in linear memory ends at address 0, so overflowing that one is an access out of bounds.
            raise EngineError("RangeError: Maximum call stack size exceeded") from None
        except BaseException:
            self.has_trapped = True
            raise

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._view(address, size))

    def read_handle(self, address: int) -> int:
        return int(struct.unpack("<i", self._view(address, 4))[0])

    def write(self, text: str) -> tuple[int, int]:
        data = text.encode()
        address = self._allocate(len(data))
        self._view(address, len(data))[:] = data
        return address, len(data)

    def boot(self) -> _Image:
        slots = self._allocate(_SLOTS_BYTES)

        def give(name: str, *arguments: int) -> int:
            if self.call(name, *arguments, slots) != 0:
                raise EngineError("the guest cannot be booted in this build of quickjs-rs")
            return self.read_handle(slots)

        def evaluate(source: str) -> int:
            text = self.write(source)
            value = give("eval_code", *text)
            self.call("qjs_free", *text)
            return value

        def define(name: str, value: int) -> None:
            self.call("set_prop", self.call("global_object"), *self.write(name), value)

        for name in ("emit", "escaped"):
            define(name, self.call("new_function", *self.write(name)))
        # There is no bytecode to load, so the lazy files are compiled now. They still run on first use.
        files = ",".join(f"{json.dumps(name)}: {source}" for name, source in lazy_sources(prefix="").items())
        define("load", evaluate(f'"use strict"; {{ const files = {{ {files} }}; (name) => files[name]; }}'))
        define("exported", evaluate(boot_source()))
        entries = evaluate(_ENTRY_POINTS)
        evaluate("delete globalThis.exported")
        deliver, advance = (give("get_index", entries, index) for index in range(2))
        self.call("run_gc")
        self.call("qjs_free", self._allocate(_SPARE_BYTES), _SPARE_BYTES)

        stack_top = self._exports["__stack_pointer"].value(self._store)
        chunks = [(start, self.read(start, _CHUNK_BYTES)) for start in range(stack_top, self.size, _CHUNK_BYTES)]
        return _Image(self.size, chunks, deliver, advance, slots)

    def restore(self, image: _Image, memory_limit_bytes: int) -> None:
        # The engine's own limit is not used: in this build it does not count the size of strings and buffers.
        self._store.set_limits(memory_size=image.size + memory_limit_bytes)
        self._memory.grow(self._store, (image.size - self.size) // _PAGE_BYTES)
        memory = self._view(0, image.size)
        for start, chunk in image.chunks:
            present = memory[start : start + _CHUNK_BYTES]
            if not chunk.startswith(present):  # what is left unwritten stays shared with the fork server
                present[:] = chunk

    def close(self) -> None:
        self._store.close()

    def _allocate(self, size: int) -> int:
        address = int(self.call("qjs_alloc", size))
        if size and not address:
            raise MemoryError
        return address

    def _view(self, address: int, size: int) -> memoryview:
        """Addresses come from the guest, and a slice cannot reach outside the memory whatever they are."""
        start = address & 0xFFFFFFFF
        return memoryview(self._memory.get_buffer_ptr(self._store)).cast("B")[start : start + size]


def _config() -> wasmtime.Config:
    config = wasmtime.Config()
    config.parallel_compilation = False  # threads do not survive a fork
    config.memory_init_cow = False  # it needs a descriptor
    config.max_wasm_stack = _STACK_BYTES
    if sys.platform == "darwin":
        config.macos_use_mach_ports = False  # they need a thread
    return config


def _read_quickjs() -> bytes:
    package = util.find_spec("quickjs_rs")  # importing it would bring asyncio into every worker
    if package is None or package.origin is None:
        raise ImportError("the quickjs-rs package is not installed")
    return Path(package.origin).with_name("_guest.wasm").read_bytes()


def _constant(answer: int | None, *_: int) -> int | None:
    return answer
