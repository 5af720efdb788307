"""`meterd check`."""

from meterd.cli.options import ConfigFile
from meterd.errors import InputError


def check(config: ConfigFile) -> None:
    """Validate a configuration, its models and its bus timing, without touching a device."""
    from meterd.commissioning.review import review
    from meterd.daemon.config.file import load_config
    from meterd.field.capacity import reserve_files
    from meterd.simulator.scenario import load_scenario

    settings = load_config(config)
    reserve_files(settings.buses.values())
    for bus in settings.buses.values():
        if bus.scenario_file:
            load_scenario(bus.scenario_file)
    remarks = list(review(settings))
    lines = [f"  {remark.level}: {remark.key}: {remark.text}" for remark in remarks]
    if any(remark.level == "error" for remark in remarks):
        raise InputError("\n".join([f"{config}: the polling is too slow", *lines]))
    print(
        f"{config} is valid: site {settings.site.name}, runs: {len(settings.runs)}, "
        f"devices: {len(settings.devices)}, buses: {len(settings.buses)}",
        *lines,
        sep="\n",
    )
