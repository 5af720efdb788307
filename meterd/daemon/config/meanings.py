"""For the schema: what a key means, where neither its name nor its field says."""

_MODELS = "a shipped model set, or a folder"
_ANALYSIS = "a report's file, or a table of shares"
_FALLBACK = {
    "mode": "last_good: hold for limit_s, then stop; fixed: use value; stop: count nothing",
    "value": 'with mode = "fixed"',
}
_RANGE = "the lowest and the highest, each with its unit"

MEANINGS = {
    "SiteConfig": {
        "cycle_s": "the polling period",
        "commit_interval_s": "how often totals are written and published",
        "time_zone": 'of the gas day, such as "Europe/Berlin"; UTC by default',
        "atmospheric_pressure": "50 to 110 kPa; required if a device reads gauge pressure",
        "display_units": "for the page, status and reports; topics keep their units",
        "driver_dir": "a folder of your own drivers",
    },
    "MqttSettings": {
        "protocol": "auto is MQTT 5, unless the broker refuses it",
        "ca_file": "authorities to trust, in PEM; the system's by default",
        "cert_file": "a client certificate, in PEM",
        "key_file": "its private key, in PEM with no passphrase, unless that is in cert_file",
        "topic_prefix": "the topic levels before the site's name",
        "live_period_s": "0 is each cycle; a change of quality is published at once",
    },
    "Retention": {
        f"{span}_days": f"how many days' worth of {span} records is kept"
        for span in ("minute", "hour", "day")
    },
    "BusSettings": {
        "pause_s": "before each request, for slow devices",
        "parity": "none, even or odd, or its first letter",
    },
    "DeviceSettings": {
        "values": "the values to read; by default, all that are not optional",
        "function": "3 for holding registers, 4 for input registers",
        "address_base": "1 if the wire address is one less than the manual's",
        "order": "of the bytes of 32- and 64-bit numbers; ABCD is big-endian",
        "max_registers": "the most in one read",
        "max_gap": "how many undeclared addresses in a row a read may cross",
        "error_counters": "whether the main counters include gas counted while in error",
        "units": 'by value, such as { flow = "ft3/h" }',
        "scales": "by value; for a counter, the volume of one count",
        "status": "more status words, by name",
        "share_unit": "of a chromatograph's shares: mol%, mol/mol or ppm",
        "stream": "the number of this run's stream in a chromatograph",
        "codes": "the component that each of a chromatograph's codes stands for",
        "atmospheric_pressure": "in place of the site's",
    },
    "FaultRule": {
        "bits": "a fault if any is set; bit 0 is the least significant",
        "equals": "a fault if the word is one of these",
        "unless": "a fault if the word is none of these",
        "condemns": "the values that are then unusable; by default, all",
        "means": "the problem that is published",
    },
    "RunConfig": {
        "max_flow_m3_h": "a higher reading is a fault",
        "low_flow_m3_h": "flow up to this counts as none",
        "error_curve": "pairs of flow in m³/h and error in %, positive where the meter reads high",
        "max_u95_pct": "gas whose calorific value is less certain counts as disturbed",
        "smoothing_s": "time constant of the gas estimate",
        "calibration_days": "an older calibration raises a reminder",
        "chromatograph_delay_s": "from taking a sample off the line to showing its result",
        "analysis": _ANALYSIS,
        "hydrogen": "declared mole fraction",
        "models": _MODELS,
    }
    | dict.fromkeys(
        ("chromatograph", "cell", "density", "sound_speed", "carbon_dioxide"),
        "a name from [devices]",
    ),
    "Instruments": {"carbon_dioxide": "as a mole fraction"},
    "Plausible": dict.fromkeys(("pressure", "temperature", "density", "sound_speed"), _RANGE),
    **{f"{kind}Fallback": _FALLBACK for kind in ("Pressure", "Temperature", "Flow", "Gas")},
    "DensityMeter": dict.fromkeys(
        ("k0", "k1", "k2", "k3", "k4", "k18", "k19", "k", "calibration_gas"),
        "from the meter's certificate; docs/density-meters.md gives equations and units",
    ),
    "HydrateSettings": {
        "warning_k": "the margin at which a warning is raised",
        "alarm_k": "the margin at which an alarm is raised",
        "models": _MODELS,
        "analysis": _ANALYSIS,
        "inhibitors": "mass fractions of the water phase, by name",
        "water_content": "a share of the gas by mole, or a device",
        "dew_point": "of water, or a device",
        "dew_point_pressure": '"line", or the pressure at which the dew point holds',
        "points": "other places to watch, by name",
    },
    "Injection": {"strength": "mass fraction, as supplied"},
    "StorageWell": {"models": _MODELS},
}
