"""deprive.py STEP... -- COMMAND...: runs a command on a machine that seems to lack something.

Every step acts on namespaces or a seccomp filter that this process has just made for itself.

    limit:KIND        no more namespaces of that kind
    mask              cover a file of /proc, as container runtimes do
    pretend:NAME=N    show that sysctl beneath /proc/sys/kernel, on a tmpfs
    refuse:CALL=ERRNO fail that system call
    listen            hold the one seccomp listener
"""

import ctypes
import errno
import os
import platform
import struct
import subprocess
import sys
from pathlib import Path

CALLS = {
    "x86_64": {"seccomp": 317, "sethostname": 170, "process_vm_readv": 310},
    "aarch64": {"seccomp": 277, "sethostname": 161, "process_vm_readv": 270},
}[platform.machine()] | {"landlock_create_ruleset": 444}
NEW_USER, NEW_MOUNT, MS_BIND, NO_NEW_PRIVS, NEW_LISTENER = 0x10000000, 0x20000, 0x1000, 38, 8
LOAD, JUMP_IF_EQUAL, RETURN, ALLOW, ERRNO = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000

libc = ctypes.CDLL(None, use_errno=True)


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def enter_namespaces():
    user, group = os.getuid(), os.getgid()
    assert user != 0, "only an ordinary user is sure to leave the machine's settings alone"
    checked(libc.unshare(NEW_USER | NEW_MOUNT))
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def install(instructions, flags=0):
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    checked(libc.prctl(NO_NEW_PRIVS, 1, 0, 0, 0))
    checked(libc.syscall(CALLS["seccomp"], 1, flags, program))


def limit(kind):
    Path(f"/proc/sys/user/max_{kind}_namespaces").write_text("0")


def mask():
    checked(libc.mount(b"/dev/null", b"/proc/uptime", None, MS_BIND, None))


def pretend(name, value):
    checked(libc.mount(b"none", b"/proc/sys/kernel", b"tmpfs", 0, None))
    path = Path("/proc/sys/kernel", name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"{value}\n")


def refuse(call, cause):
    refusal = (RETURN, 0, 0, ERRNO | getattr(errno, cause))
    install([(LOAD, 0, 0, 0), (JUMP_IF_EQUAL, 0, 1, CALLS[call]), refusal, (RETURN, 0, 0, ALLOW)])


def listen():
    install([(RETURN, 0, 0, ALLOW)], NEW_LISTENER)


STEPS = {step.__name__: step for step in (limit, mask, pretend, refuse, listen)}

end = sys.argv.index("--")
enter_namespaces()
for word in sys.argv[1:end]:
    name, *arguments = word.replace("=", ":").split(":")
    STEPS[name](*arguments)
sys.exit(subprocess.call(sys.argv[end + 1 :]))  # a listener lasts only while it is open
