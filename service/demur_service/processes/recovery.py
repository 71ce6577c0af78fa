"""Reaching the state without a token, for whoever can read the state folder or knows Redis."""

import contextlib
from collections.abc import AsyncIterator

from demur_service.database import Database
from demur_service.errors import StartupError
from demur_service.processes.private_redis import private_redis, socket_url
from demur_service.processes.state_folder import StateFolder, StateInUseError, reachable
from demur_service.processes.supervisor import connected
from demur_service.settings import Settings


@contextlib.asynccontextmanager
async def direct_access(settings: Settings) -> AsyncIterator[Database]:
    """Connect to the service's Redis, and run the private one if the service is stopped."""
    async with contextlib.AsyncExitStack() as stack:
        url = settings.redis
        if url is None:
            if not (settings.state / "redis").is_dir():
                raise StartupError(f"{settings.state} holds no state. Pass --state or --redis.")
            try:
                state = stack.enter_context(StateFolder.owned(settings.state))
                url = await stack.enter_async_context(private_redis(state, settings.redis_memory))
            except StateInUseError:
                url = socket_url(stack.enter_context(reachable(settings.state.resolve() / "run")))
        yield await stack.enter_async_context(connected(settings.model_copy(update={"redis": url})))
