"""Tries the broker without disturbing an agent that is connected to it."""

import asyncio
import secrets
import socket
import ssl
from contextlib import suppress

import aiomqtt

from fogward_agent.config.loading import load_identity
from fogward_agent.config.settings import Settings
from fogward_agent.doctor.checks import CheckResult
from fogward_proto.mqtt.broker import Broker

CONNECT_TIMEOUT = 5.0
_REFUSAL_TIMEOUT = 1.0


def broker(settings: Settings) -> CheckResult:
    """Checks that the MQTT broker can be reached, and that it accepts this node."""
    if not settings.broker:
        return CheckResult("ok", "none is set")
    target = Broker.parse(settings.broker, load_identity(settings))
    try:
        if context := target.tls_context():
            _tls_handshake(target, context)
            return CheckResult("ok", f"{target.url} accepts this node's key")
        asyncio.run(_connect(target))
    except (OSError, aiomqtt.MqttError) as error:
        return CheckResult("failed", f"no link to {target.url}: {error}")
    return CheckResult("ok", f"{target.url} accepts a session")


def _tls_handshake(target: Broker, context: ssl.SSLContext) -> None:
    """Makes a TLS handshake, and opens no MQTT session.

    A broker that names sessions after keys would disconnect the running agent.
    """
    with (
        socket.create_connection((target.host, target.port), CONNECT_TIMEOUT) as plain,
        context.wrap_socket(plain, server_hostname=target.host) as secure,
    ):
        # Under TLS 1.3 a refusal of our key comes after the handshake, and consent is silence.
        secure.settimeout(_REFUSAL_TIMEOUT)
        with suppress(TimeoutError):
            secure.recv(1)
            raise ConnectionError("it hung up; does it expect another key?")


async def _connect(target: Broker) -> None:
    name = f"doctor-{secrets.token_hex(6)}"
    async with aiomqtt.Client(target.host, target.port, identifier=name, timeout=CONNECT_TIMEOUT):
        pass
