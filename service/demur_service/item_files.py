"""Items too large for Redis: files in the state folder, or objects behind any fsspec URL."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Iterable
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from demur.disk import flush
from demur_service.errors import StartupError

LARGEST_IN_REDIS = 8 * 1024


class ItemFiles:
    def __init__(self, url: str, installation: str) -> None:
        try:
            self._files, root = fsspec.url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise StartupError(f"--items cannot be used: {error}") from error
        # Files that Redis does not know are swept away, so each Redis gets a folder of its own.
        self._root = f"{root}/{installation}"
        self._files.makedirs(self._root, exist_ok=True)

    async def write(self, contents: list[bytes]) -> list[str]:
        """Store each durably, and return their names."""
        return await asyncio.to_thread(self._write, contents) if contents else []

    async def read(self, name: str) -> bytes:
        content: bytes = await asyncio.to_thread(self._files.cat_file, self._path(name))
        return content

    async def delete(self, names: Iterable[str]) -> None:
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                await asyncio.to_thread(self._files.rm_file, self._path(name))

    async def older_than(self, seconds: float) -> list[str]:
        paths = await asyncio.to_thread(self._files.ls, self._root, detail=False, refresh=True)
        names = (path.rpartition("/")[2].partition("-") for path in paths)
        limit = time.time() - seconds
        return ["".join(name) for name in names if name[0].isdigit() and int(name[0]) < limit]

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _write(self, contents: list[bytes]) -> list[str]:
        names = [f"{int(time.time())}-{secrets.token_hex(12)}" for _ in contents]
        paths = [self._path(name) for name in names]
        self._files.pipe(dict(zip(paths, contents, strict=True)))
        if isinstance(self._files, LocalFileSystem):
            for path in (*paths, self._root):
                flush(Path(path))
        return names
