"""Logs a session in to a broker, and words a refusal so that the operator knows what to change."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from fogward_core.errors import InputError
from fogward_proto.mqtt.broker import SYSTEM_CA, Broker
from fogward_proto.mqtt.session import CertificateRefused, LoginRefused, MqttRefusal, MqttSession

if TYPE_CHECKING:
    import ssl


class BrokerLogin:
    """Holds a broker's TLS context and password from one connection to the next.

    After a refusal both are read again, so a mended file needs no restart.
    """

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._loaded: tuple[ssl.SSLContext | None, str | None] | None = None

    async def connect(self, session: MqttSession, keepalive_seconds: int) -> None:
        """Raises MqttError, which is an MqttRefusal if somebody has to change something."""
        broker = self._broker
        try:
            tls, password = self._loaded = self._loaded or await asyncio.to_thread(self._load)
        except (InputError, OSError) as error:
            raise MqttRefusal(str(error)) from None
        try:
            login = broker.username, password
            await session.connect(broker.host, broker.port, keepalive_seconds, tls, *login)
        except LoginRefused as error:
            self._loaded = None
            raise MqttRefusal(self._about_login(str(error))) from None
        except CertificateRefused as error:
            self._loaded = None
            raise MqttRefusal(f"{error}. {self._about_certificate(str(error))}") from None

    def _load(self) -> tuple[ssl.SSLContext | None, str | None]:
        return self._broker.tls_context(), self._broker.read_password()

    def _about_login(self, answer: str) -> str:
        if self._broker.identity:
            return f"it refused this node's key ({answer})"
        if self._broker.username:
            return f"it refused the login ({answer}). Check broker_username and broker_password"
        return f"it wants a login ({answer}). Set broker_username and broker_password_file"

    def _about_certificate(self, cause: str) -> str:
        ca = self._broker.ca
        if "mismatch" in cause:
            return "In the setting broker, use a name that the broker's certificate has"
        if "expired" in cause or "not yet valid" in cause:
            return "Check this host's clock, or renew the broker's certificate"
        if ca == SYSTEM_CA:
            return "No public CA vouches for it; set broker_ca to the file of your own CA"
        if ca:
            return f"It was not issued by the CA in {ca}, which broker_ca names"
        return f"It is not the fleet's; for another broker, set broker_ca to a file or {SYSTEM_CA}"
