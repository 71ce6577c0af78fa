"""Every request has an id. Its line is logged if it fails, or if all are asked for."""

import itertools
import logging
import re
import secrets
import time

log = logging.getLogger(__name__)

ID_HEADER = b"x-request-id"

_SANE_ID = re.compile(rb"[\w.:-]{1,100}")


class RequestLog:
    def __init__(self, *, log_all: bool) -> None:
        self.logs_all = log_all
        self._own_id = secrets.token_hex(5).encode() + b"-%x"
        self._numbers = itertools.count()

    def id_of(self, headers: dict[bytes, bytes]) -> bytes:
        given = headers.get(ID_HEADER)
        return given if given and _SANE_ID.fullmatch(given) else self._own_id % next(self._numbers)

    def note(self, method: str, raw_path: bytes, status: int, started: float) -> None:
        """The path as it was sent cannot hold a line break. A query may hold a reference."""
        if self.logs_all or status >= 400:
            path, seconds = raw_path[:200].decode("latin-1"), time.perf_counter() - started
            fields = {
                "method": method,
                "path": path,
                "status": status,
                "seconds": round(seconds, 4),
            }
            log.info("%s %s %d", method, path, status, extra={"fields": fields})
