"""How a check meter is compared with its run."""

from meterd.settings.base import Settings, setting

_OTHERWISE = "; otherwise from the stated uncertainties."


class ComparisonSettings(Settings):
    """The limits of the `comparison` alarm. Each is widened while the line is changing."""

    window_s: float = setting("The time with flow that is compared.", 600.0, ge=60, le=86_400)
    flow_pct: float | None = setting(f"The limit for base volume{_OTHERWISE}", None, gt=0)
    sound_speed_pct: float | None = setting(f"The limit for sound speed{_OTHERWISE}", None, gt=0)
    density_pct: float | None = setting(f"The limit for density{_OTHERWISE}", None, gt=0)
    calorific_value_pct: float | None = setting(
        f"The limit for calorific value{_OTHERWISE}", None, gt=0
    )
    min_flow_m3_h: float | None = setting(
        "Less line flow at the check meter gets no verdict; otherwise 5 % of its `max_flow_m3_h`, "
        "or of the highest flow seen.",
        None,
        ge=0,
    )
    pipe_volume_m3: float | None = setting(
        "The volume between the meters, for line pack; otherwise 30 s of the highest flow seen.",
        None,
        ge=0,
    )
