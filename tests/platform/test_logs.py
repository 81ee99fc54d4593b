import json
import logging
import uuid

import pytest

from codemode_platform.monitoring.logs import JsonFormatter, TextFormatter


def record(message, error=None):
    return logging.makeLogRecord({"msg": message, "exc_info": error and (type(error), error, None)})


@pytest.mark.parametrize("formatter", [JsonFormatter(), TextFormatter()])
@pytest.mark.parametrize(
    "entry",
    [
        record("Forbidden (CSRF cookie not set.): /console/join/hunter/"),
        record("<WebRequest uri=/console/company/callback/?state=a&code=hunter> took too long"),
        record("Refused cm_hunter0123456789abcdef"),
        record("Cannot reach postgresql://me:hunter@db/codemode"),
        record("Cannot reach https://tools.example/hunter0123456789abcdefghijklmnopq/mcp"),
        record("It failed", ValueError("invalid literal for int(): 'hunter'")),
        record("It failed", OSError("a constraint was violated\nDETAIL: the row holds (1, hunter)")),
        record("It failed", ExceptionGroup("several", [KeyError("hunter")])),
    ],
)
def test_secrets_are_blanked(formatter, entry):
    assert "hunter" not in formatter.format(entry)


def test_an_id_and_a_missing_name_stay_readable():
    message = f"Execution {uuid.uuid4()} failed"
    entry = json.loads(JsonFormatter().format(record(message, NameError("name 'total' is not defined"))))
    assert (entry["message"], entry["exception"]) == (message, ["NameError: name 'total' is not defined"])


@pytest.mark.parametrize("formatter", [JsonFormatter(), TextFormatter()])
def test_hostile_text_cannot_forge_an_entry(formatter):
    assert formatter.format(record("a\nERROR b\r\x1b[2J\x85\u2028\u202e")).isprintable()
