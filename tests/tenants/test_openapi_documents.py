import json
from pathlib import Path

import pytest

from tenants.progress import reported_to
from tenants.sources.config import OpenApiConfig
from tenants.sources.credentials import Credentials
from tenants.sources.openapi.listing import list_operations
from tenants.sources.openapi.parsing import DocumentError, parse

SHOP = (Path(__file__).with_name("documents") / "shop.yaml").read_text()
BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


def listed(data, **credentials):
    config = OpenApiConfig("shop.yaml", base_url="https://shop.example")
    return list_operations("shop", config, Credentials(**credentials), data, "")


def with_paths(paths, schemas=None, **credentials):
    document = {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}
    return listed(json.dumps(document).encode(), **credentials)


@pytest.mark.parametrize(
    "data",
    [
        SHOP.replace("\n", "\r\n").encode("utf-8-sig"),
        SHOP.encode("utf-16"),
        SHOP.replace("  ", "\t").encode(),
        json.dumps(parse(SHOP.encode()), indent="\t").encode("utf-8-sig"),
    ],
    ids=["bom and crlf", "utf-16", "tabs", "json"],
)
def test_the_way_a_file_is_written_changes_no_tool(data):
    assert listed(data) == listed(SHOP.encode())


def test_yaml_has_only_the_types_of_json():
    text = b"a: &a {200: on, x: 1}\nb: {x: [no, 2024-01-01, 1:30, 010, 1e3, '1', ~, true], <<: *a}"
    assert parse(text)["b"] == {"200": "on", "x": ["no", "2024-01-01", "1:30", "010", 1000, "1", None, True]}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (BOMB, "aliases expand"),
        ("&a [*a]", "holds itself"),
        ("[" * 9999, "nest"),
        ("a: [", "line"),
        ("", "empty"),
        ("// a\n{}", "comment"),
        ("a: 1", "is not"),
    ],
    ids=["bomb", "cycle", "deep", "cut short", "empty", "comment", "other"],
)
def test_unusable_documents_are_refused(text, problem):
    with pytest.raises(DocumentError, match=problem):
        listed(text.encode())


def test_shared_types_are_stored_once():
    listing = listed(SHOP.encode())
    reference = {"$ref": "#/$defs/Shop_Item"}
    assert listing.tools[0].output_schema == reference
    assert listing.tools[0].description == "Fetch an item.\n\nGET /items/{id} (items)"
    [item] = listing.definitions.values()
    assert item["required"] == ["name"] and item["properties"]["parts"]["items"] == reference
    assert item["properties"]["price"] == {"type": ["number", "null"], "exclusiveMinimum": 0}


def test_a_broken_operation_costs_only_itself(tmp_path):
    (file := tmp_path / "other.json").write_text('{"name": "a", "in": "query", "type": "string"}')

    def taking(reference):
        return {"get": {"parameters": [{"name": "a", "in": "query", "schema": {"$ref": reference}}]}}

    paths = {
        "/file": {"get": {"parameters": [{"$ref": file.as_uri()}]}},
        "/nameless": {"get": {"parameters": [7]}},
        "/../up": {"get": {}},
        "/text": {"get": "text"},
        "/outside": taking(file.as_uri()),
        "/loop": taking("#/components/schemas/Loop"),
    }
    listing = with_paths(paths, {"Loop": {"$ref": "#/components/schemas/Loop"}})
    assert {tool.own_name: tool.input_schema["properties"] for tool in listing.tools} == {
        "get_outside": {"a": {}},
        "get_loop": {"a": {}},
    }
    assert len(listing.warnings) == len(paths)


def test_names_are_short_distinct_and_free_of_order():
    ids = ["same", "same", "x" * 200 + "a", "x" * 200 + "b", "repos/get one", None]
    paths = {f"/p{number}/{{id}}": {"get": {"operationId": name}} for number, name in enumerate(ids)}
    names = [tool.own_name for tool in with_paths(paths).tools]
    assert len(set(names)) == 6 and max(map(len, names)) <= 80 and names[4:] == ["repos_get_one", "get_p5_by_id"]
    assert [tool.own_name for tool in with_paths(dict(reversed(paths.items()))).tools] == names[::-1]


def test_credentials_hide_the_parameters_that_they_supply():
    parameters = [
        {"name": "x-team", "in": "header"},
        {"name": "access_token", "in": "query", "description": "An OAuth token"},
        {"name": "token", "in": "query", "description": "Of the next page"},
    ]
    headers = {"X-Team": "a", "Authorization": "Bearer b"}
    listing = with_paths({"/a": {"get": {"parameters": parameters}}}, headers=headers, auth={"typo": "c"})
    assert list(listing.tools[0].input_schema["properties"]) == ["token"]
    assert "auth.typo is never sent" in listing.warnings[0]


def test_no_argument_sets_a_header_that_reroutes_a_request():
    parameters = [{"name": name, "in": "header"} for name in ("X-Forwarded-Host", "X-Original-URL", "X-Trace")]
    [tool] = with_paths({"/a": {"get": {"parameters": parameters}}}).tools
    assert list(tool.input_schema["properties"]) == ["X-Trace"]


@pytest.mark.parametrize(
    ("version", "schema"),
    [
        ("3.0.1", {"anyOf": [{"type": "string"}, {"nullable": True}]}),
        ("2.0", {"items": [{"type": "string"}, {"type": "null"}]}),
        ("2.0", {"items": {"anyOf": [{"type": "string"}, {"type": "null"}]}}),
    ],
)
def test_a_choice_that_a_version_cannot_write_is_still_a_choice(version, schema):
    paths = {"/a": {"get": {"parameters": [{"name": "a", "in": "query", "schema": schema}]}}}
    [tool] = listed(json.dumps({"openapi": version, "paths": paths}).encode()).tools
    assert tool.input_schema["properties"]["a"] == {"anyOf": [{"type": "string"}, {"type": "null"}]}


def test_reading_yaml_shows_progress():
    steps = []
    with reported_to(lambda *step: steps.append(step)):
        listed(SHOP.encode())
    shares = [done / total for step, done, total in steps if step == "Reading shop"]
    assert len(shares) > 10 and shares == sorted(shares) and shares[-1] == 1
