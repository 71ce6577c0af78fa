"""A worker's side of predicting, whatever the protocol: who asks, which model, and the reply."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from demur.bundle import Bundle
from demur_service.batching import Batcher
from demur_service.capacity import shortage
from demur_service.deployments import Deployment, Deployments, Runner
from demur_service.errors import UnavailableError
from demur_service.recording import Recorder, StaleError
from demur_service.records import Location
from demur_service.roles import admit
from demur_service.schemas import Token
from demur_service.service import Service
from demur_service.submissions import Submission
from demur_service.views import first_reply


class Predictor:
    """Callers and models are cached here. Redis refuses a batch if that cache was out of date."""

    def __init__(self, service: Service, load: Callable[[Bundle], Runner]) -> None:
        self._service = service
        self._registry = service.registry
        self.deployments = Deployments(service.registry, service.store, load)
        self._batchers: dict[str, Batcher] = {}
        self._callers: dict[str, tuple[int, Token]] = {}
        self._shortage: str | None = None

    async def admit(self, secret: str | None, model: str) -> tuple[Token, Deployment]:
        """Check all that can be checked before a body is read."""
        while True:
            revision = self._registry.revision
            caller = await self._caller(secret or "", revision)
            if model not in self._registry.models:
                await self._registry.current(model)
            deployment = await self.deployments.of(model)
            # Only then does storing under this deployment vouch for the token too.
            if deployment.revision == revision:
                break
        if self._shortage:
            raise UnavailableError(f"{self._shortage} Predictions resume when there is room.")
        return caller, deployment

    async def predict(
        self, secret: str | None, deployment: Deployment, submission: Submission
    ) -> dict[str, Any]:
        """The decision on an admitted submission, once it is stored."""
        model = deployment.state.name
        batcher = self._batchers.get(model) or self._add_batcher(model)
        while True:
            try:
                outcome = await batcher.submit(submission, deployment)
                break
            except StaleError:
                if self._registry.revision == deployment.revision:
                    await self._registry.refresh()
                _, deployment = await self.admit(secret, model)
        if isinstance(outcome, Location):
            return (await self._service.decisions.view(outcome)).model_dump(mode="json")
        return first_reply(deployment.state, *outcome)

    async def keep_up(self) -> dict[str, Deployment]:
        """Load what has changed before a request needs it. Returns what is being served."""
        await self._registry.refresh()
        self._shortage = await shortage(self._service.database, self._service.settings.state)
        served = {}
        for model in [*self._registry.models]:
            with suppress(UnavailableError):
                served[model] = await self.deployments.of(model)
        return served

    async def _caller(self, secret: str, revision: int) -> Token:
        known = self._callers.get(secret)
        if known is None or known[0] != revision:
            self._callers.pop(secret, None)
            token = await self._service.tokens.identify(secret) if secret else None
            known = self._callers[secret] = revision, admit(token, "caller")
        return known[1]

    def _add_batcher(self, model: str) -> Batcher:
        service = self._service
        policy = service.settings.audit_policy
        recorder = Recorder(model, service.database, service.ids, service.files, policy)
        self._batchers[model] = Batcher(recorder)
        return self._batchers[model]
