"""The versions that a worker has loaded, each with the rule in force for it."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from demur.bundle import DEFAULT_VARIANT, Bundle
from demur.deciding import Rule, rule_for
from demur.errors import DemurError
from demur.items import Item, Prepared
from demur.store import Store
from demur_service.control import open_bundle
from demur_service.errors import UnavailableError
from demur_service.registry import ModelState, Registry

log = logging.getLogger(__name__)

_RELOAD_SECONDS = 5


class Runner(Protocol):
    """A loaded model, in this process or in the one that owns a GPU."""

    @property
    def device(self) -> str: ...

    def prepare(self, item: Item) -> Prepared: ...

    def logits(self, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]: ...


@dataclass(frozen=True)
class Served:
    bundle: Bundle
    variant: str
    runner: Runner
    point_id: str
    rule: Rule


@dataclass(frozen=True)
class Deployment:
    """How one model decides, as of one revision of the registry."""

    revision: int
    state: ModelState
    live: Served
    shadow: Served | None


class Deployments:
    def __init__(self, registry: Registry, store: Store, load: Callable[[Bundle], Runner]) -> None:
        self._registry = registry
        self._store = store
        self._load = load
        self._loading: dict[tuple[str, str], asyncio.Future[tuple[Bundle, Runner]]] = {}
        self._deployed: dict[str, Deployment] = {}

    @property
    def any_loaded(self) -> bool:
        return bool(self._deployed)

    async def of(self, name: str) -> Deployment:
        deployment = self._deployed.get(name)
        if deployment is None or deployment.revision != self._registry.revision:
            deployment = self._deployed[name] = await self._deploy(name)
        return deployment

    async def load(self, state: ModelState, version: str) -> tuple[Bundle, Runner]:
        """Load a version once, however many wait for it."""
        state.version(version)
        which = (state.name, version)
        if which not in self._loading:
            self._loading[which] = asyncio.ensure_future(self._load_or_retry_later(state, version))
        return await asyncio.shield(self._loading[which])

    async def _deploy(self, name: str) -> Deployment:
        revision, state = self._registry.revision, self._registry.models[name]
        try:
            live = await self._serve(state, state.live)
        except DemurError as error:
            raise UnavailableError(
                f"Version {state.live} of {name} cannot be loaded. The service's log says why."
            ) from error
        try:
            shadow = await self._serve(state, state.shadow) if state.shadow else None
        except DemurError:
            shadow = None  # It is logged, and a shadow must never stop the live version.
        for version in state.versions.keys() - {state.live, state.shadow}:
            self._loading.pop((name, version), None)
        return Deployment(revision, state, live, shadow)

    async def _serve(self, state: ModelState, version: str) -> Served:
        bundle, runner = await self.load(state, version)
        point = await self._registry.point_in_force(state, version)
        calibration = bundle.manifest.variants[DEFAULT_VARIANT].calibration
        rule = rule_for(calibration, point, DEFAULT_VARIANT, bundle.classes)
        return Served(bundle, DEFAULT_VARIANT, runner, point.id, rule)

    async def _load_or_retry_later(self, state: ModelState, version: str) -> tuple[Bundle, Runner]:
        try:
            bundle = await asyncio.to_thread(open_bundle, self._store, state, version)
            return bundle, await asyncio.to_thread(self._load, bundle)
        except DemurError as error:
            log.error("Cannot serve %s/%s: %s", state.name, version, error)
            asyncio.get_running_loop().call_later(
                _RELOAD_SECONDS, self._forget, state.name, version
            )
            raise

    def _forget(self, name: str, version: str) -> None:
        self._loading.pop((name, version), None)
        self._deployed.pop(name, None)
