"""Measures the depth of JSON text without decoding it."""

import numpy as np

from sandbox.worker.protocol import MAX_NESTING

_STEPS = bytes.maketrans(b'[{]}"', b"\x01\x01\xff\xff\x00")
_OTHER_BYTES = bytes(set(range(256)) - set(b'[{]}"'))


def is_too_deep(text: bytes) -> bool:
    if len(text) <= 2 * MAX_NESTING:
        return False
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    # Two quotes in a row open and close a string without brackets, or join two strings: either way they can go.
    marks = text.translate(_STEPS, _OTHER_BYTES).replace(b"\0\0", b"")
    if len(marks) <= MAX_NESTING:
        return False
    steps = np.frombuffer(marks, np.int8)
    in_string = np.logical_xor.accumulate(steps == 0)
    return bool(np.cumsum(steps[~in_string], dtype=np.int32).max(initial=0) > MAX_NESTING)
