"""The `[mqtt]` table."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, SecretStr, model_validator

from meterd.outputs.mqtt import tls
from meterd.settings.base import ExistingFile, Settings, setting


def _broker_url(url: str) -> str:
    parts = urlsplit(url)
    if "@" in url:
        raise ValueError("put the credentials in username and password_file, not in the URL")
    if parts.scheme not in ("mqtt", "mqtts") or not parts.hostname or parts.path.strip("/"):
        raise ValueError("should be mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")
    if parts.port == 0:  # reading it also checks its range
        raise ValueError("the port should be from 1 to 65535")
    return url


def broker_address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (8883 if parts.scheme == "mqtts" else 1883)


def _topic_prefix(prefix: str) -> str:
    prefix = prefix.removesuffix("/")
    if len(prefix) > 200 or not all(
        re.fullmatch(r"\w[\w .-]*(?<! )", x) for x in prefix.split("/")
    ):
        raise ValueError(
            'should be topic levels such as "acme/gas", with no wildcard: up to 200 letters, '
            "digits, spaces, _ . and -, each level starting with a letter or digit"
        )
    return prefix


class MqttSettings(Settings):
    url: Annotated[str, AfterValidator(_broker_url)] = setting(
        "The broker: mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS, which is always verified."
    )
    protocol: Literal["auto", "5", "3.1.1"] = setting(
        '"auto" is 5 unless refused. Under 3.1.1 a broker cannot report dropping a message.', "auto"
    )
    username: str | None = setting("The user name.", None)
    password: SecretStr | None = setting(
        "The password; otherwise password_file, or systemd's credential `mqtt-password`.", None
    )
    password_file: ExistingFile | None = setting("A file holding the password.", None)
    ca_file: ExistingFile | None = setting(
        "Trusted authorities, in PEM; otherwise the system's.", None
    )
    cert_file: ExistingFile | None = setting("A client certificate, in PEM.", None)
    key_file: ExistingFile | None = setting(
        "Its private key, without a passphrase, unless cert_file holds it.", None
    )
    topic_prefix: Annotated[str, AfterValidator(_topic_prefix)] = setting(
        'Topic levels before the site\'s name, such as "acme/gas".', "meterd"
    )
    live_period_s: float = setting(
        "How often `live` is published; 0 is each cycle. Quality changes are published at once.",
        0.0,
        ge=0,
        le=86400,
    )
    keepalive_s: int = setting("The keep-alive interval.", 30, ge=5, le=3600)

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def address(self) -> tuple[str, int]:
        return broker_address(self.url)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.password and self.password_file:
            raise ValueError("give password or password_file, not both")
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.ca_file or self.cert_file:
            if not self.tls:
                raise ValueError("a certificate needs an mqtts:// URL; mqtt:// is not encrypted")
            tls.context(self.ca_file, self.cert_file, self.key_file)
        return self
