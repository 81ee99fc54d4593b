"""The main job on a new installation. CI also runs this on the installed package."""

import json
import re

import httpx2
import pytest

from tests.support.platform import ROOT, Platform, Tenant

PIPELINE = {
    "sum": 353,
    "avg": 88.25,
    "count": 4,
    "formatted": ["METRIC-1: 68", "METRIC-2: 89", "METRIC-3: 91", "METRIC-4: 105"],
}


@pytest.mark.anyio
async def test_what_a_first_start_prints_is_enough_to_run_the_pipeline(tmp_path):
    own_platform = Platform(tmp_path, migrated=False)
    with own_platform.serving() as platform:
        config = json.loads(re.search(r"^\{.*^\}", platform.output, re.S | re.M)[0])["mcpServers"]["codemode"]
        demo = Tenant(platform, "demo", config["headers"]["Authorization"].removeprefix("Bearer "))
        assert config["url"] == demo.endpoint
        async with demo.client() as client:
            found = await client.call_tool("search", {"query": "filter numbers"})
            assert found.content[0].text.startswith("data_filter_records(values, min): ")
            schema = await client.call_tool("get_schema", {"tools": ["data_filter_records"]})
            assert "min: number" in schema.content[0].text
            result = await client.call_tool("execute", {"script": (ROOT / "examples/sample-batch.js").read_text()})
        assert json.loads(result.content[0].text) == PIPELINE
        assert "kept 4 of 8" in result.content[1].text
        assert [status for _, status in demo.call_statuses()] == ["ok"] * 3

        login = httpx2.get(f"{platform.url}/", follow_redirects=True, trust_env=False)
        assets = re.findall(r'"(/static/[^"]+)"', login.text)
        assert assets
        assert {httpx2.get(platform.url + asset, trust_env=False).status_code for asset in assets} == {200}

    with own_platform.serving() as platform:
        assert "Password" not in platform.output
        assert demo.execute("return 6 * 7").value == 42
