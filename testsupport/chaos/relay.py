"""A TCP relay in front of Redis, whose connections can be cut at the worst moment."""

import asyncio
import threading
import time

import uvloop


class Relay:
    def __init__(self, port):
        self._port = port
        self._transports = set()
        self._swallowing = False
        self._loop = uvloop.new_event_loop()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024)
        )
        self.url = f"redis://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/0"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self, *, losing_replies_for=0.0):
        """A lost reply leaves the client not knowing whether its command ran."""
        self._swallowing = True
        time.sleep(losing_replies_for)
        self._loop.call_soon_threadsafe(self._abort_all)

    def _abort_all(self):
        for transport in list(self._transports):
            transport.abort()
        self._swallowing = False

    async def _close(self):
        self._server.close()
        self._abort_all()
        if serving := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(serving, timeout=2)

    async def _serve(self, requests, client):
        try:
            replies, server = await asyncio.open_connection("127.0.0.1", self._port)
        except OSError:
            client.transport.abort()
            return
        pair = {client.transport, server.transport}
        self._transports |= pair
        await asyncio.gather(self._copy(requests, server), self._copy(replies, client, lossy=True))
        self._transports -= pair

    async def _copy(self, source, target, *, lossy=False):
        try:
            while (data := await source.read(1 << 18)) and not target.is_closing():
                if not (lossy and self._swallowing):
                    target.write(data)
        except OSError:
            pass
        finally:
            target.close()
