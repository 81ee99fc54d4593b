"""What a new installation gets: an admin, and the demo tenant with a key."""

import json
import secrets
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User

from tenants import demo
from tenants.callers import Caller
from tenants.models import Tenant
from tenants.scoping import tenant_scope
from tenants.services.keys import create_key
from tenants.tenantfile.applying import apply_tenant
from tenants.tenantfile.reading import read_file


def set_up_once() -> str:
    """Returns what to tell the operator. Secrets are in it on a first start only, as they are stored hashed."""
    lines = [f"Data folder: {settings.CODEMODE_DATA_DIR}"]
    if User.objects.exists():
        return "\n".join([*lines, "For a new key: codemode key create TENANT"])
    lines += ["", "This is the first start. Save what follows: it is not shown again."]
    demo_lines = [] if Tenant.objects.filter(slug="demo").exists() else _create_demo()
    password = secrets.token_urlsafe(18)
    User.objects.create_superuser("admin", password=password)
    lines += [
        "",
        f"  Console   {settings.CODEMODE_PUBLIC_URL}/console/",
        "  User      admin",
        f"  Password  {password}",
    ]
    return "\n".join([*lines, *demo_lines, "\n"])


def _create_demo() -> list[str]:
    folder = Path(demo.__file__).parent
    tenant = Tenant.objects.get(slug=apply_tenant(read_file(folder / "tenant.yaml"), folder).tenant)
    with tenant_scope(tenant.pk):
        _, key = create_key(Caller.at_command_line(tenant.pk), name="first key")
    server = {"type": "http", "url": tenant.endpoint, "headers": {"Authorization": f"Bearer {key}"}}
    config = json.dumps({"mcpServers": {"codemode": server}}, indent=2)
    return [f"  Demo key  {key}", "", "Paste this into your MCP client's configuration:", "", config]
