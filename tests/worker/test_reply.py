import base64
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox.worker.protocol import Image
from sandbox.worker.reply import MAX_IMAGE_CHARS, MAX_IMAGES, render
from tests.worker.strategies import json_values

PICTURE = {"type": "image", "data": base64.b64encode(b"pixels").decode(), "mimeType": "image/png"}
ROWS = [{"id": number, "face": "😀"} for number in range(5000)]


def reply(value, max_chars=2000):
    returned = render(json.dumps(value).encode(), max_chars)
    assert len(returned.text.encode().decode()) + sum(map(len, returned.hints)) <= max_chars
    return returned


def test_string_is_given_as_it_is():
    returned = reply('a "b"\n\ud800')
    assert (returned.text, returned.is_json, returned.hints) == ('a "b"\n\ufffd', False, [])


@pytest.mark.parametrize("padding", [b"", b" " * 100])
def test_anything_else_is_compact_with_exact_numbers(padding):
    text = render(b'{"a": [123456789012345678901234567890, 1e999, "\\ud800"]}' + padding, 100).text
    assert text == '{"a":[123456789012345678901234567890,1e999,"\\ud800"]}'


@pytest.mark.parametrize(("value_json", "text"), [(b'"a\xff"', "a\ufffd"), (b'{"\xff": 1}', '{"\ufffd":1}')])
def test_invalid_utf8_is_replaced(value_json, text):
    assert render(value_json, 100).text == text


def test_hint_gives_way_to_a_value_that_fits():
    assert [render(b"[1,2]", room, ["hint"]).hints for room in (8, 9)] == [[], ["hint"]]


def test_long_string_says_how_much_is_missing():
    kept, _, note = reply("😀" * 5000).text.partition("… ")
    assert note == f"{5000 - len(kept)} more characters"


def test_long_list_keeps_whole_items_and_its_siblings():
    returned = reply({"page": {"rows": ROWS, "next": "abc"}, "total": 5000})
    value = json.loads(returned.text)
    *rows, note = value["page"]["rows"]
    assert (value["total"], value["page"]["next"]) == (5000, "abc")
    assert len(rows) > 50
    assert rows[:-1] == ROWS[: len(rows) - 1]
    assert note == f"… {5000 - len(rows)} more items"
    assert "narrow" in returned.hints[0]


def test_large_siblings_share_the_room():
    rows, text, count = json.loads(reply([ROWS, "x" * 9000, 7]).text)
    assert (len(rows) > 20, len(text) > 800, count) == (True, True, 7)


def test_wide_object_keeps_its_first_and_its_smallest_fields():
    value = json.loads(reply({f"key{row['id']}": row for row in ROWS} | {"total": 5000}).text)
    assert (value["key0"], value["total"]) == (ROWS[0], 5000)
    assert value["…"] == f"{5001 - (len(value) - 1)} more fields"


def test_images_are_lifted_from_anywhere():
    returned = reply({"pages": [{"scan": PICTURE | {"data": "AAAA" * 1000}}]})
    assert returned.images == [Image("AAAA" * 1000, "image/png")]
    assert json.loads(returned.text)["pages"][0]["scan"]["data"] == "[image 1, attached]"
    assert returned.hints == []


@pytest.mark.parametrize("flaw", [{"data": "not base64"}, {"data": "é"}, {"data": 1}, {"mimeType": "text/html"}])
def test_what_is_not_an_image_stays(flaw):
    returned = reply(PICTURE | flaw)
    assert (json.loads(returned.text), returned.images) == (PICTURE | flaw, [])


def test_images_are_bounded():
    returned = reply([PICTURE | {"data": "A" * (MAX_IMAGE_CHARS + 4)}] + [PICTURE] * (MAX_IMAGES + 1))
    assert returned.images == [Image(PICTURE["data"], "image/png")] * MAX_IMAGES
    assert "left out: 2" in returned.hints[0]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(json_values, st.integers(1, 40), st.integers(60, 1500))
def test_cut_value_is_json_within_the_limit(part, copies, max_chars):
    value = {"parts": [part] * copies, "part": part}
    returned = reply(value, max_chars)
    assert isinstance(json.loads(returned.text), dict)
    is_cut = json.loads(returned.text) != value
    assert not is_cut or len(render(json.dumps(value).encode(), 10**9).text) > max_chars
    assert "…" in returned.text or not is_cut
    assert bool(returned.hints) == is_cut or max_chars < 400


def test_server_can_import_it_without_the_engine():
    check = "import sys, sandbox.worker.reply; sys.exit(any('quickjs' in m or 'tree_sitter' in m for m in sys.modules))"
    subprocess.run([sys.executable, "-c", check], check=True)
