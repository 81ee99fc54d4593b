"""One run of one script: turns the server's frames into steps of a runtime, and the guest's records into frames."""

import re
import weakref
from typing import NoReturn, Protocol

import msgspec
import stringzilla

from sandbox.worker import script
from sandbox.worker.engine import RECORD_END, Engine, EngineError, Report
from sandbox.worker.memory import Footprint
from sandbox.worker.protocol import Failed, Frame, Kind, Run, pack
from sandbox.worker.reply import render

_RECORD_END = RECORD_END.encode()
_CONSOLE_HEADING_CHARS = 10  # which the server puts above console output
_REHEARSAL = "return f(1)"  # never run: reading it brings the parser into the caches
_decode_run = msgspec.json.Decoder(Run).decode
_decode_failed = msgspec.json.Decoder(Failed).decode
_encode = msgspec.json.encode

# Maps every digit to 0 and all that can precede a JSON number to a colon, so that `find` can do a regex's work.
_NUMBER_SHAPE = bytes.maketrans(b"123456789,[- \t\r\n", b"000000000:::::::")
_LONG_NUMBER = b":" + b"0" * 16
_INTEGER = re.compile(rb"\d+(?![\d.eE])")
_MAX_SAFE_INTEGER = b"%d" % (2**53 - 1)


class Link(Protocol):
    def send(self, data: bytes) -> None: ...

    def retire(self) -> NoReturn:
        """Runs nothing more, even if called from inside a script."""
        ...


class Session:
    def __init__(self, engine: Engine, memory_limit_bytes: int, link: Link, footprint: Footprint) -> None:
        self.is_over = False
        self._memory_limit_bytes = memory_limit_bytes
        self._locates_variables = engine.locates_variables
        self._link = link
        self._footprint = footprint
        self._run: Run | None = None
        self._frames_consumed = 0
        self._frames_reported = 0
        self._next_timer = 0.0
        self._console_chars = 0
        self._syntax_error: Failed | None = None
        self._output: list[bytes] = []
        session = weakref.proxy(self)  # a cycle through the runtime would put off freeing it
        self._runtime = engine.start(memory_limit_bytes, lambda records: session._emit(records))

    def receive(self, frame: Frame) -> None:
        kind, number, clock, body = frame
        if kind == Kind.WAKE:
            next(script.readings(_REHEARSAL))
            return
        if self._run is None and kind != Kind.RUN:
            return  # meant for the run before this one
        self._frames_consumed += 1
        try:
            if kind == Kind.RUN:
                self._begin(_decode_run(body), clock)
            else:
                # The guest reads the sign as "parse with care", which spares it a scan of its own.
                is_exact = kind == Kind.RESULT and _holds_big_integer(body)
                number = -number if is_exact else number
                self._take(self._runtime.step(kind, number, clock, body.decode(errors="replace")))
        except MemoryError:
            self._run_out_of_memory()
        except EngineError as error:
            if str(error).startswith(("null", "InternalError")):
                self._run_out_of_memory()
            self._output.clear()
            self._end(Failed("script_error", str(error).partition("\n")[0][:200], reusable=False))

    def rest(self) -> None:
        """Sends, in one write, the calls made since the last rest and the word that nothing more can run."""
        if self._frames_reported < self._frames_consumed:
            self._frames_reported = self._frames_consumed
            self._output.append(pack(Kind.IDLE, self._frames_consumed, self._next_timer))
            self._flush()

    def _begin(self, run: Run, clock: float) -> None:
        self._run = run
        errors: list[Failed] = []
        try:
            for source in script.readings(run.script, mark_every_statement=not self._locates_variables):
                self._syntax_error = None
                self._take(self._runtime.step(Kind.RUN, 0, clock, _encode((source, run.seed)).decode()))
                if self._syntax_error is None:
                    return
                errors.append(self._syntax_error)
        except script.Unsupported as problem:
            self._end(Failed("syntax_error", problem.message, problem.line))
        else:
            self._end(script.best_syntax_error(run.script, errors))

    def _emit(self, records: str) -> None:
        try:
            self._take(records)
            self._flush()
        except MemoryError:
            self._run_out_of_memory()

    def _take(self, records: str) -> None:
        for record in records.encode().split(_RECORD_END)[:-1]:
            kind_text, number, body = record.split(b" ", 2)
            match kind := int(kind_text):
                case Kind.CALL | Kind.BAD_CALL:
                    self._output.append(pack(Kind(kind), int(number), 0, body))
                case Kind.LOG:
                    self._log(msgspec.json.decode(body))
                case Report.TIMER:
                    self._next_timer = float(body)
                case Report.VALUE:
                    self._return(body)
                case Report.THREW:
                    self._throw(_decode_failed(body))
                case Report.UNCOMPILABLE:
                    self._syntax_error = _decode_failed(body)
                case Report.OUT_OF_MEMORY:
                    self._run_out_of_memory()
                case Report.MAYBE_OUT_OF_MEMORY if self._footprint.may_have_filled(self._memory_limit_bytes):
                    self._run_out_of_memory()

    def _log(self, entry: str) -> None:
        self._console_chars += len(entry) + 1 if self._console_chars else len(entry) + _CONSOLE_HEADING_CHARS
        self._output.append(pack(Kind.LOG, 0, 0, entry.encode()))

    def _throw(self, failed: Failed) -> None:
        assert self._run is not None
        script.clarify(self._run.script, failed)
        self._end(failed)

    def _return(self, body: bytes) -> None:
        assert self._run is not None
        hints, _, value = body.partition(b"\n")
        try:
            returned = render(value, self._run.reply_chars - self._console_chars, msgspec.json.decode(hints))
        except MemoryError:
            message = "The returned value has too many parts. Return only what you need."
            self._end(Failed("too_large", message, reusable=False))
            return
        returned.reusable = not self._footprint.has_grown()
        self._output.append(pack(Kind.RETURNED, 0, 0, _encode(returned)))
        self._flush()
        self.is_over = True

    def _end(self, failed: Failed) -> None:
        failed.reusable = failed.reusable and not self._footprint.has_grown()
        self._output.append(pack(Kind.FAILED, 0, 0, _encode(failed)))
        self._flush()
        self.is_over = True

    def _run_out_of_memory(self) -> NoReturn:
        self._output.clear()  # a script that is being stopped should start no more calls
        message = (
            f"The script used more than its {self._memory_limit_bytes // 2**20} MB of memory. "
            "Ask tools for less data at a time, and keep only what you need."
        )
        self._end(Failed("memory_limit", message, reusable=False))
        self._link.retire()

    def _flush(self) -> None:
        data = b"".join(self._output)
        self._output.clear()
        self._link.send(data)


def _holds_big_integer(json: bytes) -> bool:
    """Never misses an integer that a double cannot hold. May mistake digits inside a string for one."""
    shape = stringzilla.translate(b":" + json, _NUMBER_SHAPE)
    start = stringzilla.find(shape, _LONG_NUMBER)
    while start >= 0:
        integer = _INTEGER.match(json, start)
        if integer and (len(integer[0]), integer[0]) > (len(_MAX_SAFE_INTEGER), _MAX_SAFE_INTEGER):
            return True
        start = stringzilla.find(shape, _LONG_NUMBER, start + 1)
    return False
