"""Asking Linux to run a process as soon as it wakes."""

import ctypes
import os
import platform
import struct
import sys

SHORT_SLICE_NANOSECONDS = 300_000

# Neither Python nor older C libraries wrap sched_setattr.
_SYSTEM_CALLS = {"x86_64": 314, "aarch64": 274}
# Its size, policy, flags, niceness, priority, runtime, deadline and period.
_ATTRIBUTES = struct.Struct("IIQiIQQQ")


def ask_for_short_slices(pid: int) -> None:
    """From Linux 6.12 it then goes ahead of busy processes, and gets no larger a share of the time.

    Older kernels ignore the request, and a refusal does no harm.
    """
    if sys.platform == "linux" and (call := _SYSTEM_CALLS.get(platform.machine())):
        inherited = os.sched_getscheduler(0), 0, os.getpriority(os.PRIO_PROCESS, 0), 0
        wanted = _ATTRIBUTES.pack(_ATTRIBUTES.size, *inherited, SHORT_SLICE_NANOSECONDS, 0, 0)
        ctypes.CDLL(None).syscall(call, pid, wanted, 0)
