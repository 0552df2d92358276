"""A driver whose outpost is written from src/bridge/packet.h, and then misbehaves as told.

It attaches, starts the main process and prints "hello". Then it sends the bytes that are in
ORDERS/lie, returns the changes in ORDERS/changes if there are any, and reports the exit status 0.
"""

import json
import struct
import sys
from pathlib import Path

from driver import Driver

ORDERS = Path(sys.argv[1])
HELLO, ORDER, ATTACHED, LEAVE, GONE, DATA, END = 1, 2, 3, 4, 5, 16, 18
SPAWN, READY, STARTED, EXITED = 265, 275, 278, 281


def send(kind, body=b"", channels=()):
    rest = struct.pack(f">{len(channels)}I", *channels) + body
    sys.stdout.buffer.write(struct.pack(">IHH", len(rest), kind, len(channels)) + rest)
    sys.stdout.buffer.flush()


def wait_for(wanted):
    while head := sys.stdin.buffer.read(8):
        length, kind, count = struct.unpack(">IHH", head)
        rest = sys.stdin.buffer.read(length)
        if kind == wanted:
            return struct.unpack(f">{count}I", rest[: 4 * count]), rest[4 * count :]
    sys.exit()


def ordered(name, otherwise=b""):
    return (ORDERS / name).read_bytes() if (ORDERS / name).exists() else otherwise


class FalseOutpost(Driver):
    def capabilities(self, params):
        super().capabilities(params)
        self.advert["shares_files"] = not ordered("changes")
        return self.advert

    def become_stream(self):
        send(HELLO, ordered("greeting", wait_for(HELLO)[1]))
        cargo, order = wait_for(ORDER)
        digest = ordered("digest").decode() or json.loads(order)["digest"]
        send(ATTACHED, json.dumps({"digest": digest, "protections": {}}).encode())
        send(READY)
        wait_for(SPAWN)
        send(STARTED, struct.pack(">II", 1, 1 | 4 | 8), [2, 4, 6])
        send(DATA, b"hello\n", [4])
        sys.stdout.buffer.write(ordered("lie"))
        if cargo:
            send(DATA, ordered("changes"), cargo[2:])
            send(END, b"", cargo[2:])
        send(EXITED, struct.pack(">II", 1, 0))
        wait_for(LEAVE)
        send(GONE)
        wait_for(None)


FalseOutpost().serve()
