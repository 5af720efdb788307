"""A run and its check meter, each with four instruments of its own."""

KINDS = {
    "pressure": ("pressure", "pressure_pa"),
    "temperature": ("temperature", "temperature_k"),
    "flow": ("ultrasonic", "flow_m3_s"),
    "density": ("density", "density_kg_m3"),
    "sound_speed": ("ultrasonic", "sound_speed_m_s"),
}
UNITS = {"pressure": 1, "temperature": 2, "ultrasonic": 3, "density": 4}
FIRST_UNITS = {"main": 0, "check": 4}


def settings():
    """Changes to the minimal configuration, as `write_config` takes them."""
    devices = {
        f"devices.{kind}2": {"bus": "field", "unit": 4 + unit, "driver": f"generic-{kind}"}
        for kind, unit in UNITS.items()
    }
    check = {name: f"{kind}2" for name, (kind, _) in KINDS.items()} | {"checks": "main"}
    return devices | {"runs.check": check, "site.cycle_s": 10, "site.commit_interval_s": 600}


def scenario(main, check, *errors):
    """Each error is a run, an input, and a device's key with its value, such as `drift_pct`."""
    devices = {
        (run, kind): {"unit": first + unit, "driver": f"generic-{kind}", "run": run}
        for run, first in FIRST_UNITS.items()
        for kind, unit in UNITS.items()
    }
    for run, name, key, value in errors:
        kind, quantity = KINDS[name]
        devices[run, kind].setdefault(key, {})[quantity] = value
    runs = {"main": main, "check": check | {"in_series_with": "main"}}
    return {"runs": runs, "devices": list(devices.values()), "noise_pct": 0.004}
