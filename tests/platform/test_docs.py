"""The manual's examples run as they are written."""

import re

from tests.support.platform import ROOT, Tenant


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def test_the_script(platform):
    demo = Tenant(platform, "demo", "").with_new_key()
    assert demo.execute(first_block("scripts.md", "js")).value == ["Work light"]


def test_the_tenant_file(platform, tmp_path):
    (tmp_path / "acme.yaml").write_text(first_block("tenants.md", "yaml"))
    assert "+ policy helpdesk" in platform.command("apply", tmp_path / "acme.yaml")


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor
