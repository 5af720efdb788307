"""An embedded MQTT 3.1.1 broker. Fit for a demonstration only."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker
from amqtt.session import Session

from meterd.listening import LOOPBACK, free_port, in_background


class _Broker(Broker):  # type: ignore[misc]
    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        """At each connection amqtt 0.12 asks for this under every client's filters."""
        if any(held is session for held, _ in self._subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


@contextmanager
def embedded_broker() -> Iterator[int]:
    """Runs a broker on a free loopback port, and yields the port."""
    logging.getLogger("amqtt").addHandler(logging.NullHandler())
    port = free_port()
    config = {
        "listeners": {"default": {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start() -> Broker:
        broker = _Broker(config)
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    with in_background(loop, "broker"):
        broker = asyncio.run_coroutine_threadsafe(start(), loop).result()
        try:
            yield port
        finally:
            asyncio.run_coroutine_threadsafe(broker.shutdown(), loop).result(timeout=5)
