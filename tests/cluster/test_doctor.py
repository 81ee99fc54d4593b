from tests.support.platform import Platform
from tests.support.processes import free_port
from tests.support.services import Redis


def test_it_names_what_is_broken_and_changes_no_catalog(tmp_path, upstream):
    platform = Platform(tmp_path, migrated=False, CODEMODE_EGRESS_ALLOW="127.0.0.1/32")
    fresh = platform.shell("doctor")
    assert fresh.returncode == 0 and "migrations" in fresh.stdout, fresh
    assert "ok    Engine native" in fresh.stdout and "ok    Engine wasm" in fresh.stdout
    platform.apply({"tenant": "acme", "sources": [upstream.source()]})
    stored = dump(platform)

    upstream.tools.pop()
    with Redis() as redis:
        well = platform.shell("doctor", REDIS_URL=redis.url)
    assert well.returncode == 0 and "ok    Source acme/up: It lists 8 tools." in well.stdout, well
    assert "ok    Redis: It answers" in well.stdout

    upstream.stop()
    broken = {"REDIS_URL": f"redis://:hunter22@127.0.0.1:{free_port()}", "CODEMODE_SEARCH_MODEL": "./nowhere"}
    ill = platform.shell("doctor", **broken)
    failed = [line.partition(":")[0][6:] for line in ill.stdout.splitlines() if line.startswith("FAIL")]
    assert (ill.returncode, failed) == (1, ["Redis", "Search model", "Source acme/up"]), ill
    assert "hunter22" not in ill.stdout + ill.stderr
    assert dump(platform) == stored


def test_the_other_checks_run_without_a_database(own_platform):
    done = own_platform.shell("doctor", DATABASE_URL=f"postgresql://u:hunter22@127.0.0.1:{free_port()}/none")
    assert done.returncode == 1 and "FAIL  Database" in done.stdout and "ok    Search model" in done.stdout, done
    assert "hunter22" not in done.stdout + done.stderr and "Traceback" not in done.stderr


def dump(platform):
    rows = platform.command("dumpdata", "--all", "tenants.Tenant", "tenants.Source", "tenants.Tool")
    assert "up_add" in rows
    return rows
