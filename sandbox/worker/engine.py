"""What a worker asks of a JavaScript engine, and the guest code that every engine runs.

Only numbers and text cross. The guest answers in records, `<kind> <number> <body>`, each ended by RECORD_END. A
record's kind is a frame's Kind, to be passed on as it is, or a Report. Bodies are JSON, which has no raw control
characters and no lone surrogates, so no engine can mangle them.
"""

import json
from collections.abc import Callable
from enum import IntEnum
from importlib import resources
from typing import Protocol

from sandbox.worker import protocol
from sandbox.worker.protocol import Kind

RECORD_END = "\x1e"
GUEST_FILENAME = "<sandbox>"  # in stack traces; it tells the guest's frames from the script's

# Each file is one function of the shared `guest` object. These run at the start, in order; the rest on first use.
_EAGER_FILES = ("builtins", "host", "rejections", "encode", "calls", "globals", "run")
_STRICT = '"use strict";'  # so that a script cannot climb the stack into the guest by `caller`


class Report(IntEnum):
    """What the guest tells its worker, besides frames."""

    TIMER = 21  # body: the time of the next timer, or 0
    VALUE = 22  # body: the hints as JSON, a newline, the script's value as JSON
    THREW = 23  # body: Failed
    UNCOMPILABLE = 24  # body: Failed. Nothing ran, and another RUN may follow.
    OUT_OF_MEMORY = 25
    MAYBE_OUT_OF_MEMORY = 26  # something happened that a full heap causes, but that a script can also do


class EngineError(Exception):
    """An exception escaped the guest, which catches all that can be caught. The runtime is spent."""


class Runtime(Protocol):
    """One fresh JavaScript world with the guest in it. Dropping the last reference frees it."""

    def step(self, kind: int, number: int, clock: float, text: str) -> str:
        """Calls the guest's `deliver` with these, then runs all jobs and calls `advance` until that returns text.

        The text of a RUN is `[source, seed]` as JSON. A RESULT's number is negated if it may hold a big integer.
        Returns records. Raises EngineError.
        """
        ...


class Engine(Protocol):
    """Made in the fork server, before the jail closes."""

    locates_variables: bool  # whether it records a position at each use of one, and not only at calls and operators

    def start(self, memory_limit_bytes: int, emit: Callable[[str], None]) -> Runtime:
        """Defines the globals `emit` and `load`, then evaluates `boot_source()`, which takes them away again.

        Its value is a function that gives `deliver` and `advance` by name. The guest calls `emit` with records that
        cannot wait for the end of a step, and `load` with a name from `lazy_sources()` for that source's value.
        """
        ...


def boot_source() -> str:
    limits = {name.removeprefix("MAX_"): value for name, value in vars(protocol).items() if name.startswith("MAX_")}
    constants = {
        "KIND": {member.name: member.value for member in (*Kind, *Report)},
        "LIMIT": limits,
        "RECORD_END": RECORD_END,
        "GUEST_FILENAME": GUEST_FILENAME,
    }
    files = _read_guest_files()
    # Installing the files outside any enclosing function keeps the engine from storing their text twice.
    steps = "".join(f"({files[name]})(guest);\n" for name in _EAGER_FILES)
    return f"""{_STRICT} {{
        const guest = {json.dumps(constants)};
        Object.setPrototypeOf(guest, null);
        for (const name of ["emit", "load"]) {{ guest[name] = globalThis[name]; delete globalThis[name]; }}
        {steps}
        (name) => guest[name];
    }}"""


def lazy_sources(prefix: str = _STRICT) -> dict[str, str]:
    return {name: prefix + source for name, source in _read_guest_files().items() if name not in _EAGER_FILES}


def _read_guest_files() -> dict[str, str]:
    return {
        file.name.removesuffix(".js"): file.read_text("utf-8").rstrip().removesuffix(";")
        for file in resources.files(__package__).joinpath("guest").iterdir()
        if file.name.endswith(".js")
    }
