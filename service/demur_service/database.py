"""The connection to Redis, and the scripts through which every change of state goes."""

import hashlib
import re
import secrets
from pathlib import Path
from typing import Any, Self

import msgspec
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError

from demur_service.errors import StartupError

FORMAT_VERSION = 1
OLDEST_REDIS = (6, 2)

_TIMEOUT_SECONDS = 5
_LUA = Path(__file__).with_name("lua")
_INCLUDE = re.compile(r"^-- include: (\w+)$", re.MULTILINE)


def key(*parts: str) -> str:
    return ":".join(("demur", *parts))


def model_key(model: str, *parts: str) -> str:
    return key("model", model, *parts)


class Script:
    """A Lua file, behind lib/base.lua and the libraries that its `-- include:` lines name."""

    def __init__(self, name: str, folder: Path = _LUA) -> None:
        body = (folder / f"{name}.lua").read_text(encoding="utf-8")
        libraries = [_LUA / "lib" / f"{each}.lua" for each in ("base", *_INCLUDE.findall(body))]
        self.source = "\n".join([*(path.read_text(encoding="utf-8") for path in libraries), body])
        self.sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()


_INSTALL = Script("install")


class Database:
    def __init__(self, url: str) -> None:
        pool = BlockingConnectionPool.from_url(
            url,
            protocol=2,
            timeout=_TIMEOUT_SECONDS,
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            # A script whose reply was lost may have run, and must not run twice.
            retry=Retry(NoBackoff(), 0),
        )
        # redis-py types each command as the union of its sync and async results.
        self.redis: Any = Redis.from_pool(pool)
        self.installation = ""
        self.id_key = b""

    @classmethod
    async def open(cls, url: str) -> Self:
        """Connect, and on the first use of this Redis set it up."""
        database = cls(url)
        try:
            await database._install()
        except BaseException:
            await database.close()
            raise
        return database

    async def close(self) -> None:
        await self.redis.aclose()

    async def run(self, script: Script, /, *blobs: bytes, **arguments: object) -> Any:
        """Run `script` with `arguments` as its table `args`, and `blobs` from ARGV[2] on."""
        given = {name: value for name, value in arguments.items() if value is not None}
        argv = (msgspec.json.encode(given), *blobs)
        try:
            return await self.redis.evalsha(script.sha, 0, *argv)
        except NoScriptError:
            return await self.redis.eval(script.source, 0, *argv)

    async def _install(self) -> None:
        _check_keeps_data(await self.redis.info())
        found, installation, id_key = await self.run(
            _INSTALL,
            format=FORMAT_VERSION,
            installation=secrets.token_hex(8),
            id_key=secrets.token_hex(16),
        )
        if int(found) > FORMAT_VERSION:
            raise StartupError(
                f"The state in Redis has format {int(found)}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade Demur."
            )
        self.installation = installation.decode()
        self.id_key = bytes.fromhex(id_key.decode())


def _check_keeps_data(info: dict[str, Any]) -> None:
    version = str(info["redis_version"])
    if tuple(map(int, version.split("."))) < OLDEST_REDIS:
        raise StartupError(f"Redis {version} is too old: Demur needs 6.2 or later.")
    if info["maxmemory_policy"] != "noeviction":
        raise StartupError(
            f"This Redis may evict open cases: its maxmemory-policy is {info['maxmemory_policy']}. "
            "Set `maxmemory-policy noeviction`."
        )
    if not info["aof_enabled"]:
        raise StartupError(
            "This Redis would forget decisions on a restart. "
            "Set `appendonly yes` and `appendfsync always`."
        )
