"""The `native` engine: QuickJS-ng as a C extension."""

import weakref
from collections.abc import Callable

import _quickjs  # the `quickjs` package adds only a thread pool, which a jailed process cannot use

from sandbox.worker import jail
from sandbox.worker.engine import GUEST_FILENAME, EngineError, boot_source, lazy_sources

_STACK_BYTES = 4 * 2**20  # some 4,000 calls deep
# The binding counts the stack afresh from wherever a guest file is loaded, so each load can take that much again.
_MAX_SINGLE_LOADS = jail.STACK_BYTES // _STACK_BYTES // 2


class NativeEngine:
    locates_variables = True

    def __init__(self) -> None:
        compiler = _quickjs.Context()
        self._boot: bytes = compiler.compile(boot_source(), GUEST_FILENAME)
        self._lazy = {name: compiler.compile(source, GUEST_FILENAME) for name, source in lazy_sources().items()}

    def start(self, memory_limit_bytes: int, emit: Callable[[str], None]) -> "NativeRuntime":
        return NativeRuntime(self._boot, self._lazy, memory_limit_bytes, emit)


class NativeRuntime:
    def __init__(self, boot: bytes, lazy: dict[str, bytes], memory_limit_bytes: int, emit: Callable[[str], None]):
        self._context = context = _quickjs.Context()
        self._lazy = lazy
        self._loaded: dict[str, object] = {}
        runtime = weakref.proxy(self)  # a cycle through the context would put off freeing it
        context.add_callable("emit", emit)
        context.add_callable("load", lambda name: runtime._load(name))
        export = context.eval_bytecode(boot)
        self._deliver = export("deliver")
        self._advance = export("advance")
        context.set_max_stack_size(_STACK_BYTES)
        context.set_memory_limit(memory_limit_bytes)

    def step(self, kind: int, number: int, clock: float, text: str) -> str:
        run_job = self._context.execute_pending_job
        records: str | None = None
        try:
            self._deliver(kind, number, clock, text)
            while records is None:
                while run_job():
                    pass
                records = self._advance()
        except _quickjs.JSException as error:
            raise EngineError(str(error)) from None
        return records

    def _load(self, name: str) -> object:
        """Loads no file twice, and after a few loads all the rest at once, so that the process's stack is enough."""
        if name not in self._loaded:
            names = [name] if len(self._loaded) < _MAX_SINGLE_LOADS else sorted(self._lazy.keys() - self._loaded.keys())
            for each in names:
                self._loaded[each] = self._context.eval_bytecode(self._lazy[each])
        return self._loaded[name]
