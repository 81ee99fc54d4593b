"""Search by keywords alone, as the shared server does it."""

import pytest

from tests.support.upstream import READ, Upstream, tool

TOOLS = [
    tool("getUserProfile", READ, "Fetch one person's details"),
    tool("get_user_profile_history", READ, "Get user profile changes, for any user profile"),
    tool("list", READ, "Everything there is"),
    tool("list_lists", READ, "List the lists in a list"),
    tool("cancelSubscription", READ, "End a recurring plan"),
    tool("menu", READ, "Plats du café, à emporter"),
    tool("tianqi", READ, "查询城市的天气预报"),
    tool("pogoda", READ, "Прогноз погоды"),
    tool("tram", READ, "Timetables for Łódź and København"),
    tool("taqs", READ, "حالة الطَّقْس"),
    tool("list_plan", READ, "One"),
    tool("list_plans_due", READ, "List each plan that is due, plan by plan"),
    tool("stars", READ, "Count a GitHub repository's stars"),
    tool("ship", READ, "Send a parcel", to={"properties": {"postcode": {}}}, speed={"enum": ["overnight", 2]}),
    tool("odd", READ, "Has a malformed schema", a={"enum": 3, "properties": [], "anyOf": {}, "items": None}, b=True),
]


def found(tenant, query):
    return [line.partition("(")[0] for line in tenant.call("search", query=query).text.splitlines() if "(" in line]


@pytest.fixture(scope="module")
def tenant(platform):
    with Upstream() as upstream:
        upstream.tools = TOOLS
        data = {"name": "it", "kind": "python", "toolset": "demo_data"}
        yield platform.tenant("searched", [upstream.source(), data])


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("up_getUserProfile", "getUserProfile"),
        ("GET-USER-PROFILE", "getUserProfile"),
        ("up getuserprofile", "getUserProfile"),
        ("get_usre_profile", "getUserProfile"),
        ("getuserprofle", "getUserProfile"),
        ("list", "list"),
        ("cancelling my subscriptions", "cancelSubscription"),
        ("my subscirption", "cancelSubscription"),
        ("the subskripsion", "cancelSubscription"),
        ("CAFE", "menu"),
        ("lodz", "tram"),
        ("kobenhavn", "tram"),
        ("الطقس", "taqs"),
        ("list_plan_due", "list_plans_due"),
        (" `getuserprofle` ", "getUserProfile"),
        ("user profile changes with up_menu.", "menu"),
        ("明天天气怎么样", "tianqi"),
        ("прогноз", "pogoda"),
        ("github", "stars"),
        ("postcode", "ship"),
        ("overnight", "ship"),
        ("malformed", "odd"),
    ],
)
def test_the_tool_that_is_meant_comes_first(tenant, query, first):
    assert found(tenant, query)[0] == f"up_{first}"


def test_the_name_of_a_source_finds_its_tools_even_when_it_is_a_filler_word(tenant):
    assert sorted(found(tenant, "IT")) == ["it_aggregate_sum", "it_filter_records", "it_transform_format"]


@pytest.mark.parametrize("query", ["xqzzy plugh", "the of a", "?!", "\0", "z" * 2000])
def test_nonsense_finds_nothing(tenant, query):
    assert tenant.call("search", query=query).text.startswith("No tool matches")


def test_a_changed_tool_is_found_by_its_new_words_only(make_tenant, upstream):
    tenant = make_tenant(upstream.source())
    assert found(tenant, "two") == ["up_add"]
    upstream.tools[0]["description"] = "Arithmetic"
    tenant.platform.command("sync", tenant.slug)
    assert (found(tenant, "two"), found(tenant, "arithmetic")) == ([], ["up_add"])


def test_a_tenant_with_no_tools_can_be_searched(platform, slug):
    assert found(platform.tenant(slug, []), "anything") == []
