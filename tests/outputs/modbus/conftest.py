from contextlib import ExitStack, closing

import pytest

from meterd.listening import free_port
from meterd.outputs.modbus.server import ModbusServer
from tests.outputs.modbus.support import Host, printed_map


@pytest.fixture
def served(bench):
    """Makes a site on the bench with its Modbus server, and a host that is connected to it."""
    with ExitStack() as stack:

        def make(config=None, port=None, **options):
            port = port or free_port()
            site = bench({"modbus_server.listen": port} | (config or {}), **options)
            settings = site.daemon.config.modbus_server
            server = ModbusServer(settings, lambda: site.daemon.snapshot, site.clock)
            site.server, site.port = stack.enter_context(closing(server)), port
            rows = printed_map(site.command("registers").stdout)
            return site, stack.enter_context(Host(port, rows))

        yield make
