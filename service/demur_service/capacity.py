"""Refusing predictions while there is still room for the verdicts that drain the queue."""

import shutil
from pathlib import Path

from demur_service.database import Database

FULL_SHARE = 0.8
# A fifth of a large disk is far more than draining a queue needs.
AMPLE_DISK = 5 * 2**30


async def shortage(database: Database, state_folder: Path) -> str | None:
    """What is running out, if anything."""
    memory = await database.info()
    if memory["maxmemory"] and memory["used_memory"] > FULL_SHARE * memory["maxmemory"]:
        return f"Redis has used {FULL_SHARE:.0%} of its memory."
    disk = shutil.disk_usage(state_folder)
    if disk.free < AMPLE_DISK and disk.used > FULL_SHARE * (disk.used + disk.free):
        return f"The disk is {FULL_SHARE:.0%} full."
    return None
