"""A backup is one tar file: Redis's keys at one instant, the files they name, and the bundles."""

import asyncio
import contextlib
import shutil
import tarfile
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path, PurePosixPath

import msgspec
from redis.asyncio import Redis
from redis.exceptions import ResponseError

from demur.bundle import Bundle
from demur.errors import BundleError, DataError
from demur_service.control import open_bundle
from demur_service.database import FORMAT_VERSION, Script, key
from demur_service.item_files import ItemFiles
from demur_service.periodic import every
from demur_service.service import Service
from demur_service.settings import Settings

_SNAPSHOT = Script("snapshot")
_KEYS, _CONTENTS = "redis.msgpack", "contents.json"
_HOLD_SECONDS = 30


class _Contents(msgspec.Struct):
    """The last member, so that a backup that was cut short shows it."""

    format_version: int
    installation: str


class _Key(msgspec.Struct, array_like=True):
    name: bytes
    milliseconds_to_live: int
    dump: bytes


async def stream_backup(service: Service) -> AsyncIterator[bytes]:
    redis = service.database.redis

    async def hold_archiver() -> None:
        await redis.set(key("backing-up"), 1, ex=_HOLD_SECONDS)

    await hold_archiver()
    holding = asyncio.create_task(every(_HOLD_SECONDS / 3, hold_archiver))
    try:
        keys, files = await service.database.run(_SNAPSHOT)
        yield _member(_KEYS, msgspec.msgpack.encode(keys))
        for name in map(bytes.decode, files):
            # An item may be erased meanwhile, and then should not be here. A segment cannot go.
            with contextlib.suppress(*([] if name.startswith("history/") else [FileNotFoundError])):
                yield _member(f"files/{name}", await service.files.read(name))
        await service.registry.refresh()
        for bundle in await asyncio.to_thread(list, _bundles(service)):
            for path in sorted(bundle.folder.glob("[!.]*")):
                content = await asyncio.to_thread(path.read_bytes)
                yield _member(f"bundles/{bundle.name}/{bundle.version}/{path.name}", content)
        contents = _Contents(FORMAT_VERSION, service.database.installation)
        yield _member(_CONTENTS, msgspec.json.encode(contents)) + bytes(2 * tarfile.BLOCKSIZE)
    finally:
        holding.cancel()


@contextlib.contextmanager
def opened(path: Path) -> Iterator[tuple[tarfile.TarFile, str]]:
    """A backup that is whole, and the installation that it is of."""
    with contextlib.ExitStack() as stack:
        try:
            tar = stack.enter_context(tarfile.open(path, "r:"))
            contents = msgspec.json.decode(_read(tar, _CONTENTS), type=_Contents)
        except (tarfile.TarError, KeyError, msgspec.DecodeError) as error:
            raise DataError(f"{path} is not a whole Demur backup: {error}") from error
        if contents.format_version > FORMAT_VERSION:
            raise DataError(f"{path} is from a newer release. Upgrade Demur.")
        yield tar, contents.installation


async def restore(path: Path, settings: Settings, redis: Redis) -> None:
    """Fill an empty Redis. Cut short, it leaves nothing that blocks another try."""
    if await redis.exists(key("meta")):
        raise DataError("This Redis already holds Demur's state. Restore into a new --state.")
    with opened(path) as (tar, installation):
        if not installation.isalnum() or not all(map(_is_safe, tar.getmembers())):
            raise DataError(f"{path} holds something that a Demur backup never does.")
        _restore_bundles(tar, settings.store)
        files = ItemFiles(settings.items_url, installation)
        for member in tar.getmembers():
            if member.name.startswith("files/"):
                await files.write_as({member.name.removeprefix("files/"): _read(tar, member)})
        keys = msgspec.msgpack.decode(_read(tar, _KEYS), type=list[_Key])
    # `meta` marks the state as present, so it goes last.
    keys.sort(key=lambda each: each.name == key("meta").encode())
    try:
        for some in (*(keys[:-1][at : at + 1000] for at in range(0, len(keys), 1000)), keys[-1:]):
            together = redis.pipeline(transaction=False)
            for each in some:
                together.restore(each.name, each.milliseconds_to_live, each.dump, replace=True)
            await together.execute()
    except ResponseError as error:
        raise DataError(
            "Redis refused the backup. It must be as new as the one that was backed up."
        ) from error


def _bundles(service: Service) -> Iterator[Bundle]:
    """Each version on record that the store still has."""
    for state in service.registry.models.values():
        for version in state.versions:
            with contextlib.suppress(BundleError):
                yield open_bundle(service.store, state, version)


def _restore_bundles(tar: tarfile.TarFile, store: Path) -> None:
    """Add the versions that the store lacks."""
    store.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=store, prefix=".restoring-") as scratch:
        for member in tar.getmembers():
            if member.name.startswith("bundles/"):
                path = Path(scratch, member.name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(_read(tar, member))
        for folder in Path(scratch).glob("bundles/*/*"):
            target = store / folder.parent.name / folder.name
            if not target.exists():
                target.parent.mkdir(exist_ok=True)
                shutil.move(folder, target)


def _member(name: str, content: bytes) -> bytes:
    header = tarfile.TarInfo(name)
    header.size, header.mtime, header.mode = len(content), int(time.time()), 0o600
    return header.tobuf() + content + bytes(-len(content) % tarfile.BLOCKSIZE)


def _read(tar: tarfile.TarFile, member: str | tarfile.TarInfo) -> bytes:
    file = tar.extractfile(member)
    return file.read() if file else b""


def _is_safe(member: tarfile.TarInfo) -> bool:
    path = PurePosixPath(member.name)
    return member.isfile() and not path.is_absolute() and ".." not in path.parts
