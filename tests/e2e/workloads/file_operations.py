"""Prints the outcome of many file operations in the current directory, a line for each.

Init performs a sandbox's writes on its behalf, so each line must be what the kernel itself gives.
"""

import ctypes
import errno
import fcntl
import mmap
import os
import select
import signal
import socket
import stat
import subprocess
import sys
import threading
import time
from os import O_APPEND, O_CREAT, O_DIRECTORY, O_EXCL, O_NOFOLLOW, O_RDWR, O_TRUNC, O_WRONLY

libc = ctypes.CDLL(None, use_errno=True)
AT_FDCWD, AT_SYMLINK_FOLLOW, IN_CREATE = -100, 0x400, 0x100
RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2
CREATE = O_WRONLY | O_CREAT


def call(function, *args):
    result = function(*args)
    if result < 0:
        raise OSError(ctypes.get_errno(), "")
    return result


def describe(fd):
    info = os.fstat(fd)
    return oct(info.st_mode), info.st_size, info.st_nlink, oct(fcntl.fcntl(fd, fcntl.F_GETFL))


def opened(path, flags, mode=0o666, **options):
    return describe(os.open(path, flags, mode, **options))


def rename2(old, new, flags):
    return call(libc.renameat2, AT_FDCWD, old, AT_FDCWD, new, flags)


def with_umask(mask, action):
    os.umask(mask)
    return action()


def after(first, then):
    first()
    return then()


def shell(script):
    done = subprocess.run(["bash", "-c", script], capture_output=True, timeout=20)
    return done.returncode, done.stdout, done.stderr


def close_on_exec():
    opens = [call(libc.open, b"file", O_WRONLY | flag) for flag in (0, os.O_CLOEXEC)]
    return [os.get_inheritable(fd) for fd in opens]


def lowest_descriptor():
    hole = os.dup(0)
    os.dup(0)
    os.close(hole)
    return os.open("new", CREATE) == hole


def name_an_anonymous_file():
    fd = os.open(".", os.O_TMPFILE | O_RDWR, 0o640)
    os.write(fd, b"anonymous")
    call(libc.linkat, AT_FDCWD, b"/proc/self/fd/%d" % fd, AT_FDCWD, b"named", AT_SYMLINK_FOLLOW)
    return describe(fd)


def reopen(fd, template="/dev/fd/{}"):
    os.write(os.open(template.format(fd), O_WRONLY | O_APPEND), b"more")
    return os.pread(fd, 100, 0)


def reopen_a_deleted_file():
    fd = os.open("file", O_RDWR)
    os.unlink("file")
    return reopen(fd)


def reopen_a_pipe():
    reader, writer = os.pipe()
    os.write(os.open(f"/dev/fd/{writer}", O_WRONLY), b"piped")
    return os.read(reader, 100)


def meet_at_a_fifo():
    """The writer waits for a reader, and other calls must go on meanwhile."""
    os.mkfifo("fifo")
    writer = threading.Thread(target=lambda: os.write(os.open("fifo", O_WRONLY), b"met"))
    writer.start()
    time.sleep(0.05)
    os.mkdir("meanwhile")
    return os.read(os.open("fifo", os.O_RDONLY), 100)


def interrupt_a_fifo_open():
    os.mkfifo("fifo")
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    return call(libc.open, b"fifo", O_WRONLY)


def create_under_signals(restart):
    """A call that is interrupted and restarted must not be carried out twice."""
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.siginterrupt(signal.SIGALRM, not restart)
    signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
    for _ in range(500):
        os.close(os.open("new", CREATE | O_EXCL))
        os.mkdir("made")
        os.rename("new", "made/new")
        os.unlink("made/new")
        os.rmdir("made")
    signal.setitimer(signal.ITIMER_REAL, 0)


def run_out_of_descriptors():
    return shell("ulimit -n 3; echo x > new")[0]


def lock_twice():
    fcntl.flock(os.open("file", O_RDWR), fcntl.LOCK_EX)
    fcntl.flock(os.open("file", O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)


def map_and_grow():
    fd = os.open("new", O_RDWR | O_CREAT, 0o600)
    os.ftruncate(fd, 10)
    os.posix_fallocate(fd, 0, 16)
    mmap.mmap(fd, 16)[:6] = b"mapped"


def watch():
    events = call(libc.inotify_init)
    call(libc.inotify_add_watch, events, b".", IN_CREATE)
    os.mkdir("seen")
    return bool(select.select([events], [], [], 5)[0])


def unix_stream(address):
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    client.connect(address)
    socket.send_fds(client, [b"fd"], [os.open("file", os.O_RDONLY)])
    _, (passed,), _, _ = socket.recv_fds(server.accept()[0], 10, 1)
    return os.read(passed, 100), server.getsockname(), client.getpeername()


def unix_datagram():
    server, client = (socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in range(2))
    server.bind("socket")
    client.sendto(b"one", "socket")
    client.sendmsg([b"tw", b"o"], [], 0, "socket")
    return server.recv(10), server.recv(10)


def unix_nobody_listens():
    socket.socket(socket.AF_UNIX).bind("socket")
    socket.socket(socket.AF_UNIX).connect("socket")


def in_a_deleted_directory():
    os.chdir("empty")
    os.rmdir("../empty")
    return opened("new", CREATE)


def beyond_path_max():
    for _ in range(25):
        os.mkdir("d" * 200)
        os.chdir("d" * 200)
    result = opened("new", CREATE)
    os.unlink("new")
    for _ in range(25):
        os.chdir("..")
        os.rmdir("d" * 200)
    return result


CASES = {
    "create": lambda: opened("new", CREATE),
    "create with a umask": lambda: with_umask(0o027, lambda: opened("new", CREATE)),
    "create with no umask": lambda: with_umask(0, lambda: opened("new", CREATE, 0o777)),
    "create unwritable": lambda: os.write(os.open("new", CREATE, 0o400), b"x"),
    "create read-only": lambda: opened("new", O_CREAT),
    "create exclusive": lambda: opened("file", CREATE | O_EXCL),
    "create exclusive on a dangling link": lambda: opened("dangling", CREATE | O_EXCL),
    "create through a dangling link": lambda: opened("dangling", CREATE),
    "create without a parent": lambda: opened("absent/new", CREATE),
    "create beneath a file": lambda: opened("file/new", CREATE),
    "create with a slash": lambda: opened("new/", CREATE),
    "create an empty name": lambda: opened("", CREATE),
    "create a long name": lambda: opened("n" * 256, CREATE),
    "create a long path": lambda: opened("./" * 2100 + "new", CREATE),
    "create a name that is not UTF-8": lambda: opened(b"\xff\n", CREATE),
    "create via ..": lambda: opened("dirlink/../new", CREATE),
    "create at a descriptor": lambda: opened("new", CREATE, dir_fd=os.open("dir", os.O_PATH)),
    "create at a bad descriptor": lambda: opened("new", CREATE, dir_fd=999),
    "create at a file": lambda: opened("new", CREATE, dir_fd=os.open("file", os.O_RDONLY)),
    "create absolute at a bad one": lambda: opened(os.path.abspath("new"), CREATE, dir_fd=999),
    "create from a bad pointer": lambda: call(libc.open, ctypes.c_void_p(8), CREATE, 0o600),
    "create via /proc/self/cwd": lambda: opened("/proc/self/cwd/new", CREATE),
    "create in a deleted directory": in_a_deleted_directory,
    "creat": lambda: describe(call(libc.creat, b"file", 0o600)),
    "open to append": lambda: opened("file", O_WRONLY | O_APPEND),
    "open to truncate": lambda: opened("link", O_RDWR | O_TRUNC),
    "open with other flags": lambda: opened("file", O_RDWR | os.O_NONBLOCK | os.O_SYNC),
    "open an absent file": lambda: opened("absent", O_WRONLY),
    "open a directory to write": lambda: opened("dir", O_WRONLY),
    "open a directory to list": lambda: sorted(os.listdir("dirlink/")),
    "open a file as a directory": lambda: opened("file", O_DIRECTORY),
    "open a file with a slash": lambda: opened("file/", O_WRONLY),
    "open without following": lambda: opened("link", O_WRONLY | O_NOFOLLOW),
    "open a file without following": lambda: os.write(os.open("file", O_WRONLY | O_NOFOLLOW), b"x"),
    "open a link itself": lambda: opened("link", os.O_PATH | O_NOFOLLOW),
    "open a loop": lambda: opened("loop", CREATE),
    "open close-on-exec": close_on_exec,
    "open the lowest descriptor": lowest_descriptor,
    "O_TMPFILE": name_an_anonymous_file,
    "/dev/null": lambda: os.write(os.open("/dev/null", CREATE | O_TRUNC), b"x"),
    "/dev/full": lambda: os.write(os.open("/dev/full", O_WRONLY), b"x"),
    "/dev/fd of a file": lambda: reopen(os.open("file", os.O_RDONLY)),
    "/dev/fd of a deleted file": reopen_a_deleted_file,
    "/dev/fd of a pipe": reopen_a_pipe,
    "/dev/fd of a memfd": lambda: reopen(os.memfd_create("x")),
    "/dev/fd that is closed": lambda: opened("/dev/fd/999", O_WRONLY),
    "/proc/thread-self": lambda: reopen(os.open("file", O_RDWR), "/proc/thread-self/fd/{}"),
    "/proc/self/comm": lambda: shell("echo -n renamed > /proc/self/comm; cat /proc/$$/comm; :"),
    "/dev/stdout": lambda: shell("echo out > /dev/stdout; echo err > /dev/stderr"),
    "/dev/stdout to a file": lambda: shell("{ echo x > /dev/stdout; } > new"),
    "process substitution": lambda: shell("cat <(echo in); echo out > >(cat); wait $!"),
    "here document": lambda: shell("cat <<< $(seq 20000) | wc -c"),
    "run a new program": lambda: shell("for n in $(seq 20); do cp /bin/true t; ./t; done"),
    "sed -i": lambda: shell("sed -i s/text/edited/ file"),
    "tar": lambda: shell("tar cf - dir link file | tar xpf - -C empty"),
    "cp -a": lambda: shell("cp -a dir link file empty"),
    "fifo": meet_at_a_fifo,
    "fifo without a reader": lambda: after(
        lambda: os.mkfifo("fifo"), lambda: opened("fifo", O_WRONLY | os.O_NONBLOCK)
    ),
    "fifo interrupted": interrupt_a_fifo_open,
    "mknod a file": lambda: os.mknod("new", stat.S_IFREG | 0o666),
    "mkdir": lambda: with_umask(0o077, lambda: os.mkdir("new//")),
    "mkdir sticky": lambda: os.mkdir("new", 0o1777),
    "mkdir existing": lambda: os.mkdir("dir"),
    "mkdir on a dangling link": lambda: os.mkdir("dangling"),
    "mkdir .": lambda: os.mkdir("."),
    "mkdir /": lambda: os.mkdir("/"),
    "mkdir -p": lambda: shell('mkdir -p "$PWD/a/b/../c"'),
    "rmdir": lambda: os.rmdir("empty/"),
    "rmdir full": lambda: os.rmdir("dir"),
    "rmdir a file": lambda: os.rmdir("file"),
    "rmdir a link": lambda: os.rmdir("dirlink"),
    "rmdir .": lambda: os.rmdir("empty/."),
    "rmdir ..": lambda: os.rmdir("empty/.."),
    "unlink a link": lambda: os.unlink("link"),
    "unlink a directory": lambda: os.unlink("dir"),
    "unlink with a slash": lambda: os.unlink("file/"),
    "unlink absent": lambda: os.unlink("absent"),
    "unlink with bad flags": lambda: call(libc.unlinkat, AT_FDCWD, b"file", 1),
    "rename": lambda: os.rename("file", "dir/inner/file"),
    "rename a link": lambda: os.rename("link", "dangling"),
    "rename a directory": lambda: os.rename("dir", "empty/"),
    "rename a directory deeper": lambda: os.rename("dir", "empty/dir"),
    "rename onto itself": lambda: os.rename("file", "file"),
    "rename into itself": lambda: os.rename("dir", "dir/inner/dir"),
    "rename onto a full directory": lambda: os.rename("empty", "dir"),
    "rename a file onto a directory": lambda: os.rename("file", "empty"),
    "rename a directory onto a file": lambda: os.rename("empty", "file"),
    "rename a file to a slash": lambda: os.rename("file", "new/"),
    "rename absent": lambda: os.rename("absent", "new"),
    "rename without replacing": lambda: rename2(b"file", b"link", RENAME_NOREPLACE),
    "exchange": lambda: rename2(b"file", b"dir", RENAME_EXCHANGE),
    "link": lambda: os.link("file", "dir/hard"),
    "link a link": lambda: os.link("link", "hard", follow_symlinks=False),
    "link following": lambda: call(
        libc.linkat, AT_FDCWD, b"link", AT_FDCWD, b"hard", AT_SYMLINK_FOLLOW
    ),
    "link a directory": lambda: os.link("dir", "hard"),
    "link onto a file": lambda: os.link("file", "link"),
    "symlink": lambda: os.symlink("/no/such//../place", "new"),
    "symlink onto a file": lambda: os.symlink("x", "file"),
    "symlink to nothing": lambda: os.symlink("", "new"),
    "truncate": lambda: os.truncate("link", 2),
    "truncate a directory": lambda: os.truncate("dir", 0),
    "truncate below zero": lambda: os.truncate("file", -1),
    "chmod": lambda: os.chmod("link", 0o751),
    "chmod a dangling link": lambda: os.chmod("dangling", 0o600),
    "chmod a directory set-gid": lambda: os.chmod("dir", 0o2775),
    "fchmod": lambda: os.fchmod(os.open("file", os.O_RDONLY), 0o600),
    "fchmod O_PATH": lambda: os.fchmod(os.open("file", os.O_PATH), 0o600),
    "chown to oneself": lambda: os.chown("file", os.getuid(), os.getgid()),
    "owner": lambda: os.fstat(os.open("new", CREATE)).st_uid == os.getuid(),
    "utime": lambda: after(lambda: os.utime("link", (1, 2)), lambda: os.stat("file").st_mtime),
    "access": lambda: [os.access("file", mode) for mode in (os.R_OK, os.W_OK, os.X_OK)],
    "flock": lock_twice,
    "mmap": map_and_grow,
    "inotify": watch,
    "socket": lambda: unix_stream("socket"),
    "socket with a umask": lambda: with_umask(0o077, lambda: unix_stream("dir/socket")),
    "socket, abstract": lambda: unix_stream(b"\0cordon-test-" + os.environ["TOKEN"].encode()),
    "socket onto a file": lambda: unix_stream("file"),
    "socket without a listener": unix_nobody_listens,
    "socket that is absent": lambda: socket.socket(socket.AF_UNIX).connect("absent"),
}

# Each of these is run by itself, by name.
CORNERS = {
    "restarted by signals": lambda: create_under_signals(restart=True),
    "signals without SA_RESTART": lambda: create_under_signals(restart=False),
    "beyond PATH_MAX": beyond_path_max,
    "O_TRUNC with O_RDONLY": lambda: opened("file", O_TRUNC),
    "no descriptor left": run_out_of_descriptors,
    "datagram socket": unix_datagram,
}

PERMISSION_CASES = {
    "write to a read-only file": lambda: shell("chmod 444 file; echo x > file"),
    "read an unreadable file": lambda: shell("chmod 0 file; cat file; chmod 644 file"),
    "change a read-only directory": lambda: shell("chmod 555 dir; mkdir dir/x; rm dir/file"),
    "cross a closed directory": lambda: shell("chmod 600 dir; touch dir/inner/x; chmod 700 dir"),
    "create in an unlistable one": lambda: shell("chmod 300 dir; touch dir/x; chmod 700 dir"),
    "mknod a device": lambda: os.mknod("new", stat.S_IFCHR | 0o600, os.makedev(1, 3)),
}


def populate():
    os.makedirs("dir/inner")
    os.mkdir("empty")
    for name in ("file", "dir/file"):
        with open(name, "w") as file:
            file.write("text")
    links = {"link": "file", "dirlink": "dir/inner", "dangling": "target", "loop": "loop"}
    for name, target in links.items():
        os.symlink(target, name)


def tree(top):
    for parent, directories, files in os.walk(top):
        for path in (os.path.join(parent, name) for name in directories + files):
            info = os.lstat(path)
            size = () if stat.S_ISDIR(info.st_mode) else (info.st_size, info.st_nlink)
            yield os.path.relpath(path, top), oct(info.st_mode), *size


def outcome(action):
    try:
        return action()
    except OSError as error:
        return errno.errorcode[error.errno]


def main():
    group = sys.argv[1]
    cases = {"common": CASES, "permissions": PERMISSION_CASES}.get(group) or {group: CORNERS[group]}
    for number, (name, action) in enumerate(cases.items()):
        directory = os.path.abspath(f"case-{number}")
        os.mkdir(directory)
        if (child := os.fork()) == 0:  # a case may change its process as it likes
            signal.setitimer(signal.ITIMER_REAL, 20)
            os.chdir(directory)
            populate()
            before = set(tree(directory))
            result, left = outcome(action), set(tree(directory))
            changes = f"new {sorted(left - before)!a}, gone {sorted(before - left)!a}"
            print(f"{name}: {result!a}, {changes}", flush=True)
            os._exit(0)
        if status := os.waitpid(child, 0)[1]:
            print(f"{name}: died with status {status}", flush=True)


main()
