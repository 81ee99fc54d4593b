import json
import re

import pytest
import tree_sitter_typescript
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from tree_sitter import Language, Parser

from tests.support.processes import eventually
from tests.support.upstream import READ, WRITE

STRING, NUMBER = {"type": "string"}, {"type": "number"}
PARSER = Parser(Language(tree_sitter_typescript.language_typescript()))


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def declared(name, arguments, result=None, annotations=READ, description=""):
    schemas = {"inputSchema": arguments, "outputSchema": result}
    return {"name": name, "description": description, "annotations": annotations, **schemas}


def statements(text):
    root = PARSER.parse(text.encode()).root_node
    assert not root.has_error, text
    return [node.type for node in root.children if node.type != "comment"]


def left_out(text):
    return re.findall(r'More(?:<"|: )([\w$]+\$[\w$]+)', text)


@pytest.fixture
def serve(make_tenant, upstream):
    def serve(*tools):
        upstream.tools, upstream.page_size = list(tools), 100
        return make_tenant(upstream.source())

    return serve


def test_a_signature_shows_the_call_with_what_types_cannot_say(serve):
    arguments = record(
        ["to"],
        retries={"type": "integer", "minimum": 0, "maximum": 9, "exclusiveMaximum": True, "default": 3},
        to={"type": "string", "format": "email", "description": "<p>Who gets <b>it</b> &amp; why</p>"},
        fax={"type": "string", "deprecated": True, "readOnly": True},
    )
    tenant = serve(declared("mail/send", arguments, record(["id"], id=STRING), WRITE, "Mail\n\nSend a\n message."))
    signature = tenant.call("get_schema", tools=["up_mail/send"]).text
    assert signature.splitlines() == [
        "/** Mail. Send a message. Effect: write. */",
        'declare function callTool(name: "up_mail/send", args: {',
        "  /** Who gets it & why (email) */ to: string;",
        "  /** (integer, >= 0, < 9, default 3) */ retries?: number;",
        "  /** (read-only) @deprecated */ fax?: string;",
        "}): Promise<{id: string}>;",
    ]
    detail = tenant.get("tools/up_mail/send/").json()
    assert (detail["signature"], detail["output_schema"]) == (signature, record(["id"], id=STRING))
    assert tenant.get("tools/up_nothing/").status_code == 404


def test_schemas_of_every_draft(serve):
    cases = [
        ({"type": ["string", "null"]}, "string | null"),
        ({"type": "string", "nullable": True}, "string | null"),
        ({"items": {"anyOf": [STRING, NUMBER]}}, "(string | number)[]"),
        ({"type": "integer", "oneOf": [{"const": 1, "title": "LOW"}, {"const": 2}]}, "1 /** LOW */ | 2"),
        ({"allOf": [record(a=STRING), {"oneOf": [record(b=True), STRING]}]}, "{a?: string} & ({b?: unknown} | string)"),
        ({"prefixItems": [STRING], "items": NUMBER}, "[string, ...number[]]"),
        ({"items": [STRING, NUMBER]}, "[string, number]"),
        ({"additionalProperties": NUMBER}, "Record<string, number>"),
        (record(**{"a-b": False}), '{"a-b"?: never}'),
        ({"type": 7, "enum": "x", "anyOf": {}, "$ref": "#/nowhere"}, "unknown"),
    ]
    tenant = serve(*(declared(f"t{index}", record(), schema) for index, (schema, _) in enumerate(cases)))
    text = tenant.call("get_schema", tools=[f"up_t{index}" for index in range(len(cases))]).text
    assert re.findall(r"Promise<(.*)>;", text) == [expected for _, expected in cases]


def test_a_repeated_type_is_declared_once_and_a_namesake_apart(serve):
    def tree(value):
        return record(root=ref("Node")) | {"$defs": {"Node": record(v=ref("V"), next=ref("Node")), "V": value}}

    tenant = serve(declared("a", tree(STRING)), declared("b", tree(STRING)), declared("c", tree(NUMBER)))
    text = tenant.call("get_schema", tools=["up_a", "up_b", "up_c"]).text
    assert re.findall(r"root\?: ([\w$]+)", text) == ["up_a$Node", "up_a$Node", "up_c$Node"]
    assert text.count("type up_a$Node = {v?: up_a$V; next?: up_a$Node};") == 1
    assert "type up_c$V = number;" in text


def test_an_alias_never_stands_for_itself(serve):
    definitions = {"A": ref("B"), "B": {"allOf": [ref("A"), STRING]}, "Map": {"additionalProperties": ref("Map")}}
    tenant = serve(declared("t", record(a=ref("A"), m=ref("Map")) | {"$defs": definitions}))
    text = tenant.call("get_schema", tools="up_t").text
    assert "type up_t$B = string;" in text and "type up_t$Map = {[key: string]: up_t$Map};" in text


def test_hostile_text_stays_in_its_comment(serve):
    hostile = "@ts-expect-error *&#47; declare const a: 1; */ \u2028 declare const b: 1; *<b>/ type C = 1 /*"
    tenant = serve(declared("t", record(a={"description": hostile, "default": "*/ x"}), description=hostile))
    text = tenant.call("get_schema", tools=["up_t", "*/ declare const c: 1"]).text
    assert statements(text) == ["ambient_declaration"] and "@ts-" not in text


@pytest.mark.parametrize("format", ["typescript", "json"])
def test_all_that_is_left_out_can_be_asked_for(serve, format):
    wide = record(**{f"field{index}": STRING | {"description": "words " * 20} for index in range(400)})
    result = record(codes={"enum": [f"code{index}" for index in range(4000)]}, wide=wide)
    tenant = serve(declared("big", record(argument=record(inner=STRING)), result))
    names, seen = ["up_big"], ""
    for name in names:
        text = tenant.call("get_schema", tools=[name], format=format).text
        assert len(text) < 16_000 and (json.loads(text) if format == "json" else statements(text))
        assert "inner" in text or name != "up_big"
        assert "get_schema" in text or not left_out(text)
        names += [more for more in dict.fromkeys(left_out(text)) if more not in names and "_Field" not in more]
        seen += text
    assert len(set(re.findall(r"\bfield\d+", seen))) == 400 and len(set(re.findall(r"code\d+", seen))) == 4000


def test_shared_types_can_be_asked_for_unless_only_hidden_tools_use_them(make_tenant, tmp_path):
    def operation(name, type_name):
        content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{type_name}"}}}
        return {"operationId": name, "responses": {"200": {"description": "", "content": content}}}

    paths = {"/pets": {"get": operation("list", "Pet"), "delete": operation("purge", "Receipt")}}
    components = {"schemas": {"Pet": record(name=STRING), "Receipt": record(code=record(pin=STRING))}}
    spec = tmp_path / "pets.json"
    spec.write_text(json.dumps({"openapi": "3.1.0", "paths": paths, "components": components}))
    tenant = make_tenant({"name": "my-pets", "kind": "openapi", "spec": str(spec), "base_url": "http://127.0.0.1:1"})
    assert tenant.call("get_schema", tools="my$pets$Pet").text == "type my$pets$Pet = {name?: string};"
    assert tenant.get("tools/my-pets_list/").json()["output_schema"]["$defs"].keys() == {"Pet"}
    hidden = ["my$pets$Receipt", "my$pets$Receipt_Code", "my$pets$Definitions", "my$pets_purge$Result"]
    assert tenant.call("get_schema", tools=hidden).code == "unknown_tool"
    tenant.change_policy(allow_destructive=True)
    eventually(lambda: "pin?: string" in tenant.call("get_schema", tools=hidden[1]).texts[0])


def test_bad_arguments_name_the_closest_branch(serve):
    card = record(["kind", "number", "cvc"], kind={"const": "card"}, number=STRING, cvc=STRING)
    cash = record(["kind"], kind={"const": "cash"})
    arguments = record(["by"], by={"oneOf": [STRING, cash, card]})
    tenant = serve(declared("pay", {"allOf": [ref("Args"), record(note=STRING)], "$defs": {"Args": arguments}}))
    assert tenant.call("search", query="up_pay", limit=1).text == "up_pay(by, note?):"
    message = tenant.execute("await callTool('up_pay', {by: {kind: 'card', number: 4}})").message
    assert 'by.number: the value is not of type "string"' in message and '"cvc" is a required' in message
    assert 'Expected {by: string | {kind: "cash"} | {kind: "card"; number: string; cvc: string}} & {note?' in message


def test_result_types_are_learned_for_one_tenant_without_data(make_tenant, upstream):
    tenant, other = make_tenant(upstream.source()), make_tenant(upstream.source())
    first = {
        "id": 7,
        "items": [{"unitPrice": 2, "note": "hush"}, {"unitPrice": None}],
        "scores": {"alice": 1, "admin": 2},
        "days": {"2026-01-02": {"bob@example.com": True}},
        "stats": {"count": 1, "status": "x", "carol_total": 3},
    }
    for result in (first, first | {"id": "a", "url": "u"}):
        tenant.execute(f"await callTool('up_echo', {json.dumps(result)})")
    text = tenant.call("get_schema", tools=["up_echo"]).text
    assert "observed" in text
    assert re.search(r"Promise<(.*)>;", text)[1] == (
        "{id: number | string; items: {unitPrice: number | null; note?: string}[]; scores: Record<string, number>; "
        "days: Record<string, Record<string, boolean>>; stats: {count: number; status: string} & Record<string, number>"
        "; url?: string}"
    )
    [entry] = tenant.call("get_schema", tools=["up_echo"], format="json").value
    assert "items" in entry["observedOutputSchema"]["properties"]
    assert not re.search("hush|alice|admin|bob|carol|2026", json.dumps(entry))
    assert "Promise<unknown>" in other.call("get_schema", tools=["up_echo"]).text


def test_common_words_that_key_like_records_are_data(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    teams = {name: {"count": 1} for name in ("admin", "support", "billing")}
    result = {"teams": teams, "from": {"line1": "a", "city": "b", "line77": 1}}
    tenant.execute(f"await callTool('up_echo', {json.dumps(result)})")
    assert re.search(r"Promise<(.*)>;", tenant.call("get_schema", tools=["up_echo"]).text)[1] == (
        "{teams: Record<string, {count: number}>; from: {line1: string; city: string} & Record<string, number>}"
    )


def test_only_the_first_results_are_all_looked_at(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    tenant.execute("for (let id = 0; id < 5; id++) await callTool('up_echo', {id}); callTool('up_echo', {name: ''})")
    assert "Promise<{id: number}>" in tenant.call("get_schema", tools=["up_echo"]).text


KEYWORDS = "type enum const required items prefixItems additionalItems additionalProperties allOf anyOf oneOf not"
ANY = st.recursive(
    st.sampled_from([None, True, False, -1, 2.5, 10**30, "", "object", "array", "string", "*/", '"\\\n\u2028'])
    | st.sampled_from(["#", "#/$defs/a", "#/$defs/$ref", "#/anyOf/0", "#/type", "%"]).map(lambda to: {"$ref": to}),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from([*KEYWORDS.split(), "properties", "$defs", "$ref", "a", "description", "default", "é 1"]),
            inner,
            max_size=4,
        )
    ),
    max_leaves=20,
)


@seed(1)
@settings(max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(ANY, ANY, st.sampled_from([60, 400, 12_000]))
def test_no_schema_raises_or_breaks_the_syntax(platform, part, shared, room):
    from tenants.catalog import signatures
    from tenants.catalog.definitions import SharedDefinitions
    from tenants.catalog.tool import CatalogTool
    from tenants.effects import Effect

    arguments, result = json.dumps(record(a=part, b=ref("a"))), json.dumps(part) if isinstance(part, dict) else ""
    definitions = SharedDefinitions("s", json.dumps({"a": shared}))
    tool = CatalogTool("s_t", "s", "t", "", Effect.READ, False, arguments, result, "", definitions, 1)
    asked = [signatures.ToolTypes(tool)]
    assert statements(signatures.as_typescript(asked, {}, room))[0] == "ambient_declaration"
    assert json.loads(signatures.as_json(asked, {}, room))[0]["name"] == "s_t"
    assert len((signatures.search_line(tool) + signatures.arguments_type(tool)).splitlines()) == 1
