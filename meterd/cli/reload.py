"""`meterd reload`."""

from meterd.cli.options import ConfigFile


def reload(config: ConfigFile) -> None:
    """Have the running daemon read its configuration again, and say whether it took it."""
    from meterd.daemon.config.site import load_site
    from meterd.daemon.control import Reload, ask

    print(ask(load_site(config).state_dir, Reload()))
