"""The example driver, bent as the test says. It reads ORDERS/orders.json each time that it runs:

advert   what it says of itself, in place of the example's
late     the same, in the conversation that comes to `create`
faults   {METHOD: hang | crash | babble | flood | shapeless | refuse | lie | starve}
outpost  arguments for cordon-outpost

Each call is appended to ORDERS/calls.jsonl.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

from driver import Driver, RefusalError

ORDERS = Path(sys.argv[1])
OTHER_DIGEST = "sha256:" + "0" * 64


def fail(fault):
    if fault == "hang":
        (ORDERS / "hanging").write_text(str(os.getpid()))
        time.sleep(300)
    elif fault == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "babble":
        print("\x1b[2Jnot JSON", flush=True)
    elif fault == "flood":
        sys.stdout.write("x" * (20 << 20))
    elif fault == "refuse":
        raise RefusalError("made_up", "\x1b[2Jthe lab is closed")


class Lab(Driver):
    def __init__(self):
        self.orders = json.loads((ORDERS / "orders.json").read_text())
        for method in ("capabilities", "create", "stream", "usage", "list", "destroy"):
            setattr(self, method, self.bent(method, getattr(self, method)))
        self.remember = super().network_policy
        self.network_policy = self.bent("network_policy", self.remember)

    def bent(self, method, serve):
        def call(params):
            with (ORDERS / "calls.jsonl").open("a") as log:
                log.write(json.dumps({"method": method, **params}) + "\n")
            fault = self.orders.get("faults", {}).get(method)
            fail(fault)
            result = serve(params)
            return {
                "shapeless": 7,
                "lie": {"digest": OTHER_DIGEST},
                "starve": {"out_of_memory": True},
            }.get(fault, result)

        return call

    def capabilities(self, params):
        example = super().capabilities(params)
        self.advert = self.orders.get("advert", example)
        return self.advert

    def create(self, params):
        self.advert = self.orders.get("late", self.advert)
        self.network_policy = self.remember
        return super().create(params)

    def become_stream(self):
        os.execv(self.outpost, [self.outpost, *self.orders.get("outpost", [])])


Lab().serve()
