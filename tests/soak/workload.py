"""What each sandbox of the soak runs: NAME ROUNDS API_PORT TUNNEL_PORT FORBIDDEN_PORT.

Each request has a path of its own. One that the policy denies has "denied" in it.
"""

import os
import socket
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException

HOST = "host.cordon.internal"
name, (rounds, api_port, tunnel_port, forbidden_port) = sys.argv[1], map(int, sys.argv[2:])
api = HTTPConnection(HOST, api_port)


def request(method: str, folder: str) -> None:
    try:
        api.request(method, f"/{folder}/{os.urandom(8).hex()}")
        api.getresponse().read()
    except (OSError, HTTPException):
        api.close()


for number in range(rounds):
    time.sleep(1 if number else 0)
    # The file is written once that revision is in force, and none after it allows an earlier turn.
    with open(f"{name}.turn") as file:
        turn = int(file.read())
    request("GET", "always")
    request("GET", f"turn{turn}")
    request("GET", f"turn{turn - 1}/denied")
    request("DELETE", "always/denied")
    request("GET", "always")  # so that a reload finds the connection open
    for port in (tunnel_port, forbidden_port):
        with suppress(OSError), socket.create_connection((HOST, port)) as peer:
            peer.recv(1)
    print(name, number, flush=True)
