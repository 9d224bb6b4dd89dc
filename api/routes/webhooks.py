"""The secret that signs a caller's webhooks, and what became of a job's."""

from hubtune.store import queries, webhooks
from hubtune.store.lifecycle.states import lock_job
from hubtune.views import Page, Role, WebhookDelivery, WebhookSecret

from ..gate.access import needs, require_owner
from ..gate.auth import CurrentCaller
from ..gate.router import guarded_router
from ..services import Injected
from .parameters import AfterNumber, ExistingJob, Limit

router = guarded_router("Webhooks")


@router.get("/webhooks/secret", openapi_extra=needs(Role.MEMBER))
def get_webhook_secret(caller: CurrentCaller, services: Injected) -> WebhookSecret:
    """It signs the webhooks of the caller's jobs, as the Standard Webhooks specification says."""
    with services.database.write() as session:
        return WebhookSecret(secret=webhooks.secrets_of(session, caller.name)[0])


@router.post("/webhooks/secret/rotate")
def rotate_webhook_secret(caller: CurrentCaller, services: Injected) -> WebhookSecret:
    """For 24 hours, messages are signed with both the new secret and the one before."""
    with services.database.write() as session:
        return WebhookSecret(secret=webhooks.rotate_secret(session, caller.name))


@router.get("/jobs/{job_id}/webhooks")
def list_webhook_deliveries(
    job: ExistingJob, services: Injected, after: AfterNumber = 0, limit: Limit = 100
) -> Page[WebhookDelivery]:
    """One for each change of state, oldest first, with the outcome of its last try."""
    with services.database.read() as session:
        return queries.deliveries(session, job, after=after, limit=limit)


@router.post("/jobs/{job_id}/webhooks/retry", status_code=204)
def retry_webhook_deliveries(job_id: str, caller: CurrentCaller, services: Injected) -> None:
    """Send now, in order, all that is pending or has failed."""
    with services.database.write() as session:
        require_owner(caller, lock_job(session, job_id).owner)
        webhooks.retry(session, job_id)
    services.scheduler.wake()
