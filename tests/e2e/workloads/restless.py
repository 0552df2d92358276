"""Appends to the file `ticks` while it runs, and tries to keep running when it is stopped."""

import ctypes
import os
import signal
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

libc = ctypes.CDLL(None)
TICKS = os.open("ticks", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
DEADLINE = time.monotonic() + 60
PTRACE_CONT, PTRACE_SEIZE, PR_SET_DUMPABLE, PR_SET_PTRACER = 7, 0x4206, 4, 0x59616D61


def tick(between=lambda: time.sleep(0.001)):
    while time.monotonic() < DEADLINE:
        os.write(TICKS, b".")
        between()
    os._exit(0)


def timer():
    """The kernel itself sends SIGCONT, every millisecond."""
    made = ctypes.c_void_p()
    assert (
        libc.timer_create(1, struct.pack("Pii48x", 0, signal.SIGCONT, 0), ctypes.byref(made)) == 0
    )
    assert libc.timer_settime(made, 0, struct.pack("4l", 0, 10**6, 0, 10**6), None) == 0
    libc.prctl(PR_SET_DUMPABLE, 0)
    tick()


def siblings():
    os.fork()
    os.fork()
    tick(lambda: (os.kill(-1, signal.SIGCONT), time.sleep(0.001)))


def threads():
    for _ in range(8):
        threading.Thread(target=tick).start()
    tick(lambda: subprocess.call(["true"]))


def hopping():
    """Never one process for longer than a fork takes."""
    if os.fork():
        time.sleep(60)
    tick(lambda: os.fork() and os._exit(0))


def replacing():
    """Threads that all exec at once, each killing the others."""
    if time.time() > float(os.environ.setdefault("UNTIL", str(time.time() + 60))):
        return
    words = (ctypes.c_char_p * 5)(*map(os.fsencode, sys.orig_argv), None)
    os.write(TICKS, b".")
    start = threading.Barrier(6)
    for _ in range(start.parties):
        threading.Thread(
            target=lambda: (start.wait(), libc.execv(b"/proc/self/exe", words))
        ).start()
    tick()


def debugged():
    if (child := os.fork()) == 0:
        libc.prctl(PR_SET_PTRACER, os.getppid())
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGURG} if len(sys.argv) > 2 else ())
        while "TracerPid:\t0" in Path("/proc/self/status").read_text():
            time.sleep(0.001)
        timer()
    while libc.ptrace(PTRACE_SEIZE, child, 0, 0) != 0:
        time.sleep(0.001)
    while os.WIFSTOPPED(os.waitpid(child, 0)[1]):
        libc.ptrace(PTRACE_CONT, child, 0, 0)


globals()[sys.argv[1]]()
