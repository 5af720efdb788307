"""Where results go."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from meterd.outputs.mqtt import tls
from meterd.settings.base import ExistingFile, Settings


def _broker_url(url: str) -> str:
    parts = urlsplit(url)
    if "@" in url:
        raise ValueError("put the credentials in username and password_file, not in the URL")
    if parts.scheme not in ("mqtt", "mqtts") or not parts.hostname or parts.path.strip("/"):
        raise ValueError("should be mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")
    if parts.port == 0:  # reading it also checks its range
        raise ValueError("the port should be from 1 to 65535")
    return url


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
    url: Annotated[str, AfterValidator(_broker_url)] = Field(
        description='the broker, such as "mqtt://127.0.0.1:1883"'
    )
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    username: str | None = None
    password: SecretStr | None = None
    password_file: ExistingFile | None = None
    ca_file: ExistingFile | None = None
    cert_file: ExistingFile | None = None
    key_file: ExistingFile | None = None
    topic_prefix: Annotated[str, AfterValidator(_topic_prefix)] = "meterd"
    live_period_s: float = Field(default=0.0, ge=0, le=86400)
    keepalive_s: int = Field(default=30, ge=5, le=3600)

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or (8883 if self.tls else 1883)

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
