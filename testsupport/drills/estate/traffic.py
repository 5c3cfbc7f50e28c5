"""The estate's customers."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException

# Requests a second.
USUAL = {
    "/products": 3,
    "/checkout": 3,
    "/cart": 2,
    "/orders": 1,
    "/search": 1,
    "/export": 0.5,
    "/favicon.ico": 0.5,
}
CUSTOMERS = [f"127.0.0.{last}" for last in range(10, 30)]


def get(port, path, client="127.0.0.1"):
    """The status, or None if there was no answer."""
    connection = HTTPConnection("127.0.0.1", port, timeout=12, source_address=(client, 0))
    with suppress(OSError, HTTPException), closing(connection):
        connection.request("GET", path)
        response = connection.getresponse()
        response.read()
        return response.status


@contextmanager
def requests(port, rates, clients):
    """Sends each path at its rate, however slow the answers are."""
    stopped = threading.Event()

    def send(path, rate):
        while not stopped.wait(random.uniform(0.7, 1.3) / rate):
            pool.submit(get, port, path, random.choice(clients))

    with ThreadPoolExecutor(80) as pool:
        senders = [threading.Thread(target=send, args=each) for each in rates.items()]
        for sender in senders:
            sender.start()
        try:
            yield
        finally:
            stopped.set()
            for sender in senders:
                sender.join()
            pool.shutdown(cancel_futures=True)
