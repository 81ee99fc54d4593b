def test_search_stems_words_and_omits_what_cannot_run(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    assert tenant.call("search", query="adding", limit=1).text == "up_add(a, b): Add two numbers"
    assert "up_wipe" not in tenant.call("search", query="delete a record").text
    assert tenant.call("get_schema", tools=["up_wipe"]).code == "unknown_tool"
    assert tenant.call("search").text == "data: 3 tools\nup: 7 tools"


def test_the_description_of_search_names_the_sources_unless_the_policy_replaces_it(make_tenant):
    tenant = make_tenant()
    assert "Sources: data (3)" in tenant.rpc("tools/list", {})["result"]["tools"][0]["description"]
    tenant.change_policy(search_description="Ours")
    assert tenant.rpc("tools/list", {})["result"]["tools"][0]["description"] == "Ours"


def test_get_schema_answers_for_the_known_and_corrects_the_unknown(make_tenant):
    tenant = make_tenant()
    text = tenant.call("get_schema", tools=["data_aggregate_sum", "data_filter_record"]).text
    assert "sum: number" in text and "Did you mean data_filter_records" in text
    [entry] = tenant.call("get_schema", tools=["data_filter_records"], format="json").value
    assert entry["inputSchema"]["required"] == ["values", "min"]


def test_a_script_can_search_and_read_schemas(make_tenant):
    script = "[callTool('search', {query: 'average'}), callTool('get_schema', {tools: ['data_aggregate_sum']})]"
    found, schema = make_tenant().execute(script).value
    assert found.startswith("data_aggregate_sum(values)") and "avg" in schema
