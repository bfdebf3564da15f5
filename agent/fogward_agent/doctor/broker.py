"""Tries the broker without disturbing an agent that is connected to it."""

import asyncio
import secrets
import socket
import ssl
from contextlib import closing, suppress

from fogward_agent.config.broker import broker_of, input_topics
from fogward_agent.config.loading import load_identity, node_name
from fogward_agent.config.settings import Settings
from fogward_agent.doctor.checks import CheckResult
from fogward_proto.mqtt.broker import Broker
from fogward_proto.mqtt.login import BrokerLogin
from fogward_proto.mqtt.session import MqttError, MqttSession
from fogward_proto.runtime.names import Endpoint
from fogward_proto.runtime.topics import Topics

CONNECT_TIMEOUT = 5.0
_REFUSAL_TIMEOUT = 1.0


def broker(settings: Settings) -> CheckResult:
    """Checks that the MQTT broker can be reached, and that each end accepts the other."""
    identity = load_identity(settings) if settings.broker else None
    if not (target := broker_of(settings, (lambda: identity) if identity else None)):
        return CheckResult("ok", "none is set")
    try:
        if target.identity and (context := target.tls_context()):
            _tls_handshake(target, context)
            return CheckResult("ok", f"{target.url} accepts this node's key")
        asyncio.run(_log_in(target, settings, Topics(node_name(settings, identity))))
    except (OSError, MqttError) as error:
        return CheckResult("failed", f"no link to {target.url}: {str(error) or 'no answer'}")
    return _describe(target, settings)


def _describe(target: Broker, settings: Settings) -> CheckResult:
    accepted = f"{target.url} accepts {'the login' if target.username else 'a session'}"
    is_remote = not Endpoint(target.host, target.port).is_loopback
    if target.ca:
        accepted += ", and its certificate is valid"
    elif target.username and is_remote:
        accepted += ", which travels in clear text"
    if not settings.reads_broker:
        return CheckResult("ok", f"{accepted}. The agent only publishes there")
    if settings.broker_input is None and not target.username and is_remote:
        return CheckResult(
            "warning",
            f"{accepted} with no login, so any device can send flows and get another sanctioned. "
            "Set broker_input to false if you only want events there, or to true if that is meant",
        )
    return CheckResult("ok", f"{accepted}. Whoever can publish there can teach this node")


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


async def _log_in(target: Broker, settings: Settings, topics: Topics) -> None:
    with closing(MqttSession(lambda *_: None, f"doctor-{secrets.token_hex(6)}")) as session:
        async with asyncio.timeout(CONNECT_TIMEOUT):
            await BrokerLogin(target).connect(session, keepalive_seconds=60)
            if wanted := input_topics(settings, topics):
                await session.subscribe(wanted, topics.name_inputs)
            await session.disconnect()
