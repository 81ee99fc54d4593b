import asyncio
import os
import uuid
from datetime import timedelta

from django.utils import timezone

from tests.support.processes import in_background


def store_execution(tenant, days_ago, calls=1, status="succeeded"):
    """With its calls and its tally, as if it had run then."""
    from sandbox.audit.rows import first_id_at
    from sandbox.audit.tally import store_tallies
    from sandbox.models import Call, Execution
    from tenants.models import Tenant

    tenant_id, then = Tenant.objects.get(slug=tenant.slug).pk, timezone.now() - timedelta(days=days_ago)

    def shared():
        new_id = uuid.UUID(bytes=first_id_at(then).bytes[:6] + os.urandom(10))
        return {"id": new_id, "tenant_id": tenant_id, "started_at": then, "result_size": 0}

    execution = Execution._base_manager.bulk_create(
        [Execution(**shared(), status=status, process=uuid.uuid4(), call_count=calls)]
    )[0]
    Call._base_manager.bulk_create(
        Call(**shared(), execution=execution, seq=seq, status="ok", arguments_size=0) for seq in range(calls)
    )
    store_tallies({(tenant_id, int(then.timestamp() // 3600), "execution", "", status, 0): (1, 1.0)})
    return execution.pk


def test_pruning_deletes_only_finished_history_past_its_own_tenants_retention(make_tenant):
    from sandbox.audit.retention import BATCH, prune
    from sandbox.models import Call, Execution, StopRequest, Tally

    brief, forever = make_tenant(limits={"retention_days": 7}), make_tenant()
    StopRequest.objects.create(execution_id=store_execution(brief, 8, calls=4 * BATCH + 1), requested_by="admin")
    store_execution(brief, 30, calls=0)
    kept = {store_execution(brief, 6), store_execution(brief, 9, status="paused"), store_execution(forever, 400)}

    in_background(asyncio.run, prune()).result()

    both = {"tenant__slug__in": (brief.slug, forever.slug)}
    assert set(Execution._base_manager.filter(**both).values_list("pk", flat=True)) == kept
    assert sorted(Call._base_manager.filter(**both).values_list("execution", flat=True)) == sorted(kept)
    assert sorted((timezone.now() - tally.hour).days for tally in Tally._base_manager.filter(**both)) == [6, 400]
