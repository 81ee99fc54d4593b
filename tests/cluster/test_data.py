"""The procedures of docs/data.md, on the data of the earliest schema."""

import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tenants.postgres.base import SETUP_LOCK
from tests.support import earliest
from tests.support.approvals import paused
from tests.support.platform import Platform, Tenant, http
from tests.support.processes import eventually
from tests.support.services import new_database, program

OLD_KEY, NEW_KEY = earliest.FACTS["secret_key"], "a new secret key, which is long enough"
EGRESS = {"CODEMODE_EGRESS_ALLOW": "127.0.0.1/32"}


@pytest.fixture
def old(tmp_path):
    platform = Platform(tmp_path, DATABASE_URL="", **EGRESS)
    earliest.unpack(platform.data)
    return platform


def refusal(platform, *words, **env):
    done = platform.shell(*words, **env)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def test_backup_while_serving_and_restore(old, tmp_path_factory):
    backup = old.folder / "backup.sqlite3"
    with earliest.its_sources(), old.serving():
        key = old.command("key", "create", "acme").strip()  # as yet only in the write-ahead log
        old.command("backup", backup)
    assert "File exists" in refusal(old, "backup", backup)
    assert backup.stat().st_mode & 0o777 == 0o600

    restored = Platform(tmp_path_factory.mktemp("restored"), DATABASE_URL="", CODEMODE_SECRET_KEY=OLD_KEY, **EGRESS)
    restored.data.mkdir()
    shutil.copy(backup, restored.database)
    assert restored.db.sql("SELECT name FROM tenants_key WHERE prefix = ?", key[:11]) == [("",)]
    earliest.assert_whole(restored)


def test_move_to_postgres_then_dump_restore_and_rotate(old, postgres):
    old.db.sql("UPDATE sqlite_sequence SET seq = 70 WHERE name = 'tenants_key'")  # as deleted keys leave it
    source = old.db
    old.env["DATABASE_URL"] = new_database(postgres.url)
    assert "is not the one" in refusal(old, "movedata", CODEMODE_SECRET_KEY=NEW_KEY)
    assert old.db.sql("SELECT * FROM tenants_tenant") == []
    old.command("movedata")
    assert "in use already" in refusal(old, "movedata")
    for table in set(source.tables()) - {"tenants_keycheck"}:
        assert old.db.sql(count := f"SELECT count(*) FROM {table}") == source.sql(count), table

    dump, restored = old.folder / "dump", new_database(postgres.url)
    subprocess.run([program("pg_dump"), "--format=custom", "--file", dump, old.env["DATABASE_URL"]], check=True)
    subprocess.run([program("pg_restore"), "--single-transaction", "--no-owner", "-d", restored, dump], check=True)
    old.env |= {"DATABASE_URL": restored, "CODEMODE_SECRET_KEY": NEW_KEY}
    assert old.shell("rekey", CODEMODE_OLD_SECRET_KEY=OLD_KEY).returncode == 0
    old.command("key", "create", "acme")
    assert old.db.sql("SELECT max(id) FROM tenants_key") == [(71,)]
    earliest.assert_whole(old)


def test_rotation_is_all_or_nothing(old):
    (old.data / "secret_key").unlink()
    assert "rekey --lost" in refusal(old, "serve", "--port", old.port)
    before = old.db.text()
    assert "not the key of this database" in refusal(old, "rekey", CODEMODE_OLD_SECRET_KEY=NEW_KEY)
    with old.db.refusing("tenants_sourceaccount", "UPDATE"):
        assert "refused" in refusal(old, "rekey", CODEMODE_OLD_SECRET_KEY=OLD_KEY)
    assert old.db.text() == before
    assert "neither key" not in old.shell("rekey", CODEMODE_OLD_SECRET_KEY=OLD_KEY).stdout
    assert "is not the one" in refusal(old, "key", "list", "acme", CODEMODE_SECRET_KEY=OLD_KEY)
    earliest.assert_whole(old)


def test_a_key_that_was_given_up_for_lost_can_still_be_rotated_from(old):
    (old.data / "secret_key").unlink()
    old.command("rekey", "--lost")
    assert old.shell("rekey", CODEMODE_OLD_SECRET_KEY=OLD_KEY).returncode == 0
    earliest.assert_whole(old)


def test_a_lost_key_costs_only_what_it_encrypted(old):
    (old.data / "secret_key").unlink()
    old.command("rekey", "--lost")
    admin, script = Tenant(old, "acme", earliest.FACTS["admin_key"]), "await callTool('crm_save', {n: 1})"
    with earliest.its_sources(), old.serving():
        assert len(admin.rows("calls/")) == len(earliest.FACTS["calls"])
        assert "CODEMODE_SECRET_KEY" in admin.execute(script).message
        again = {"headers": {"Authorization": "Bearer a-new-credential"}}
        http.patch(f"{old.url}/api/v1/tenants/acme/sources/crm/", json=again, headers=admin.headers).raise_for_status()
        eventually(lambda: not admin.execute(script).result["isError"])


def test_a_node_that_slept_through_a_rotation_writes_nothing_under_the_old_key(make_node, upstream):
    with make_node().serving() as node:
        tenant = node.tenant("acme", [upstream.source()], rules=[{"tools": "up_wipe", "action": "approve"}])
        admin, execution = tenant.with_new_key("--role", "admin"), paused(tenant.execute("callTool('up_wipe')"))
        keys = {"CODEMODE_OLD_SECRET_KEY": node.env["CODEMODE_SECRET_KEY"], "CODEMODE_SECRET_KEY": NEW_KEY}
        assert "Stop every server" in refusal(node, "rekey", **keys)
        node.process.send_signal(signal.SIGSTOP)
        try:
            node.db.drop_connections()
            node.end_leases()
            assert node.shell("rekey", **keys).returncode == 0
        finally:
            node.process.send_signal(signal.SIGCONT)

        address, secret = f"{node.url}/api/v1/tenants/acme/sources/up/", {"headers": {"X-Token": "a-new-credential"}}
        eventually(lambda: admin.get("keys/").status_code == 200)
        assert http.patch(address, json=secret, headers=admin.headers).status_code == 503
        assert tenant.execute("callTool('up_wipe')").code != "approval_required"
        assert tenant.call("execute", resume=execution).code == "busy"
        assert node.db.sql("SELECT encrypted_credentials FROM tenants_source WHERE name = 'up'") == [("",)]
        assert len(node.db.sql("SELECT 1 FROM sandbox_continuation")) == 1
        assert [row["id"] for row in admin.rows("executions/?status=paused")] == [execution]


def test_a_command_says_why_it_waits_for_the_setup_lock(make_node):
    node = make_node()
    with ThreadPoolExecutor() as threads, psycopg.connect(node.env["DATABASE_URL"], autocommit=True) as holder:
        holder.execute("SELECT pg_advisory_lock(%s, 0)", [SETUP_LOCK])
        waiting = threads.submit(node.shell, "backup", "unused")
        asking = "SELECT query_start FROM pg_stat_activity WHERE query LIKE 'SELECT pg_try_advisory_lock%'"
        tries = set()
        eventually(lambda: tries.update(holder.execute(asking)) or len(tries) > 32, 30)
    assert "Waiting for another process" in waiting.result().stderr


def test_a_nul_in_json_does_not_stop_the_move(old, postgres):
    old.db.sql("UPDATE tenants_source SET effects = ?", r'{"a\u0000": ["b\u0000", "c\\u0000"]}')
    old.env["DATABASE_URL"] = new_database(postgres.url)
    old.command("movedata")
    assert old.db.sql("SELECT DISTINCT effects::text FROM tenants_source") == [
        ('{"a\ufffd": ["b\ufffd", "c\\\\u0000"]}',)
    ]
