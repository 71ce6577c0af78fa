"""Large items and the archive: files in the state folder, or objects behind any fsspec URL."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from demur.disk import flush
from demur_service.errors import StartupError

LARGEST_IN_REDIS = 8 * 1024

Result = TypeVar("Result")


class ItemFiles:
    """A file never changes, and its name starts with the time at which it was written."""

    def __init__(self, url: str, installation: str) -> None:
        try:
            self._files, root = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise StartupError(f"--items cannot be used: {error}") from error
        # Files that Redis does not know are swept away, so each Redis gets a folder of its own.
        self._root = f"{root.rstrip('/')}/{installation}"

    async def write(self, contents: list[bytes], folder: str, suffix: str = "") -> list[str]:
        """Store each durably, and return their names."""
        names = [f"{folder}/{int(time.time())}-{secrets.token_hex(12)}{suffix}" for _ in contents]
        if contents:
            await self.write_as(dict(zip(names, contents, strict=True)))
        return names

    async def write_as(self, contents: Mapping[str, bytes]) -> None:
        try:
            await asyncio.to_thread(self._write, contents)
        except OSError:
            await self.delete(contents)  # On a full disk, the room matters.
            raise

    async def read(self, name: str) -> bytes:
        content: bytes = await asyncio.to_thread(self._files.cat_file, self._path(name))
        return content

    async def use(self, name: str, reader: Callable[[IO[bytes]], Result]) -> Result:
        """Call `reader` in a thread. Only the parts that it reads are fetched."""

        def read() -> Result:
            with self._files.open(self._path(name), block_size=2**18) as file:
                return reader(file)

        return await asyncio.to_thread(read)

    async def exists(self, name: str) -> bool:
        return bool(await asyncio.to_thread(self._files.exists, self._path(name)))

    async def delete(self, names: Iterable[str]) -> None:
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                await asyncio.to_thread(self._files.rm_file, self._path(name))

    async def older_than(self, seconds: float) -> list[str]:
        limit = time.time() - seconds
        names = []
        for path in await asyncio.to_thread(self._files.find, self._root):
            written = path.rpartition("/")[2].partition("-")[0]
            if written.isdigit() and int(written) < limit:
                names.append(path.removeprefix(self._path("")))
        return names

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _write(self, contents: Mapping[str, bytes]) -> None:
        by_path = {self._path(name): content for name, content in contents.items()}
        if not isinstance(self._files, LocalFileSystem):
            self._files.pipe(by_path)
            return
        folders = {Path(path).parent for path in by_path}
        new = {
            each for folder in folders for each in (folder, *folder.parents) if not each.exists()
        }
        for folder in sorted(new):
            folder.mkdir(mode=0o700, exist_ok=True)
        self._files.pipe(by_path)
        for path in (*map(Path, by_path), *folders, *(folder.parent for folder in new)):
            flush(path)
