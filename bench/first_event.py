"""Prints the median time from a request to its first event, in seconds. It runs on its own."""

import http.client
import ssl
import statistics
import sys
import time


def main(host: str, port: str, rounds: str) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE  # the handshake is not timed
    connection = http.client.HTTPSConnection(host, int(port), context=context)
    times = []
    for _ in range(int(rounds)):
        start = time.perf_counter()
        connection.request("GET", "/events")
        response = connection.getresponse()
        assert response.readline() == b"data: first\n"
        times.append(time.perf_counter() - start)
        response.read()
    print(statistics.median(times[1:]))


if __name__ == "__main__":
    main(*sys.argv[1:])
