"""Runs a handler for each call of the control service, with the steps that all calls share.

A handler is an async function in handlers/ that takes the agent's parts and a request, and returns
the reply. `@query` or `@order` ties it to its rpc in control.proto. To refuse a request it raises
InputError, whose text the operator reads. An order's handler also calls `record_order`. A query
whose handler takes a `NodeView` can serve a replay too.
"""

import asyncio
import logging
import pkgutil
from collections.abc import Awaitable, Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple, Self, TypeVar
from urllib.parse import unquote

from google.protobuf.message import Message
from google.protobuf.text_format import MessageToString

from fogward_agent.control import handlers
from fogward_agent.control.device_names import Handler, with_names
from fogward_agent.control.parts import AgentParts
from fogward_agent.control.socket_path import VIA_HEADER
from fogward_agent.control.view import NodeView
from fogward_agent.history.orders import OrderCall, current_call
from fogward_core.base.text import escape_unprintable
from fogward_core.errors import InputError
from fogward_proto.rpc.server import ServerCall
from fogward_proto.v1 import control_pb2 as wire

log = logging.getLogger(__name__)

MAX_TEXT_LENGTH = 200
MAX_CLAIM_LENGTH = 64


class Caller(NamedTuple):
    """Who calls: a local user or the holder of an operator's key, maybe through the console."""

    name: str
    has_key: bool = False
    via: str = ""

    def __str__(self) -> str:
        """As the log has it."""
        via = f" via {self.via!r}" if self.via else ""
        return f"{'operator' if self.has_key else 'local user'} {self.name!r}{via}"

    def in_words(self) -> str:
        """As the history has it."""
        who = f"the key {self.name}" if self.has_key else self.name
        return escape_unprintable(f"{self.via} ({who})" if self.via else who)


Admit = Callable[[ServerCall], Caller]
_H = TypeVar("_H", bound=Handler)


class _Route(NamedTuple):
    handler: Handler
    logged_as: str | Callable[[Any], str] | None = None  # only an order is logged
    read_stream: Callable[[Any], Awaitable[object]] | None = None


_ROUTES: dict[str, _Route] = {}
_METHODS = wire.DESCRIPTOR.services_by_name["Control"].methods_by_name


def claim(call: ServerCall, header: str) -> str:
    """What the caller says of itself in a header. It is outside text."""
    return unquote(call.headers.get(header, ""))[:MAX_CLAIM_LENGTH]


def query(method: str) -> Callable[[_H], _H]:
    """Registers the handler of an rpc that changes nothing."""
    return _register(method)


def order(
    method: str,
    logged_as: str | Callable[[Any], str],
    read_stream: Callable[[Any], Awaitable[object]] | None = None,
) -> Callable[[_H], _H]:
    """Registers the handler of an rpc that changes the agent.

    The log says who gave the order, then `logged_as`, then the request. The handler runs to its
    end even if the caller hangs up. If the request is a stream, `read_stream` first turns it into
    the handler's argument, so that a broken upload starts nothing.
    """
    return _register(method, logged_as, read_stream)


def _register(method: str, *details: Any) -> Callable[[_H], _H]:
    def register(handler: _H) -> _H:
        _ROUTES[method] = _Route(handler, *details)
        return handler

    return register


class ControlService:
    """The gRPC service `Control`, for the callers that `admit` lets in.

    Each rpc is a method, which raises InputError to refuse a request.
    """

    def __init__(
        self, agent: NodeView, admit: Admit, routes: Mapping[str, _Route] | None = None
    ) -> None:
        """Without `routes` it has all of handlers/, and `agent` must be the agent's parts."""
        self._agent = agent
        self._admit = admit
        if routes is None:
            for module in pkgutil.iter_modules(handlers.__path__):
                import_module(f"{handlers.__name__}.{module.name}")
            routes = _ROUTES
        for method in _METHODS:
            if method not in routes:
                raise NotImplementedError(f"the rpc {method} has no handler in handlers/")
            setattr(self, method, self._method(routes[method]))

    @classmethod
    def read_only(
        cls, view: NodeView, admit: Admit, queries: Mapping[str, Handler], refusal: str
    ) -> Self:
        """A service that answers these queries, and gives `refusal` to every other call."""

        async def refuse(view: NodeView, request: object) -> Message:
            raise InputError(refusal)

        return cls(view, admit, {each: _Route(queries.get(each, refuse)) for each in _METHODS})

    def _method(self, route: _Route) -> Callable[[Any, ServerCall], Awaitable[Message]]:
        async def serve(request: Any, call: ServerCall) -> Message:
            caller = self._admit(call)._replace(via=claim(call, VIA_HEADER))
            try:
                return await self._handle(route, request, caller)
            except InputError as error:
                if route.logged_as:
                    log.info("told %s: %a", caller, str(error))
                raise

        return serve

    async def _handle(self, route: _Route, request: Any, caller: Caller) -> Message:
        handler, logged_as, read_stream = with_names(route.handler), *route[1:]
        fields = request.ListFields() if isinstance(request, Message) else []
        for field, value in fields:
            if isinstance(value, str) and len(value) > MAX_TEXT_LENGTH:
                raise InputError(f"the {field.name} is over {MAX_TEXT_LENGTH} characters long")
        if not logged_as:
            return await handler(self._agent, request)
        is_bulky = read_stream or any(field.type == field.TYPE_BYTES for field, _ in fields)
        terms = "" if is_bulky else MessageToString(request, as_one_line=True, as_utf8=False)
        name = logged_as(request) if callable(logged_as) else logged_as
        log.info("%s orders: %s %s", caller, name, terms)
        if read_stream:
            request = await read_stream(request)
        return await asyncio.shield(self._obey(handler, request, OrderCall(caller.in_words())))

    async def _obey(self, handler: Handler, request: Any, call: OrderCall) -> Message:
        current_call.set(call)  # for this task alone
        try:
            reply = await handler(self._agent, request)
        finally:
            if call.order:
                assert isinstance(self._agent, AgentParts)  # nothing else takes orders
                await self._agent.guard.history.flush()
        if call.order and isinstance(reply, wire.OrderReply | wire.LessonReply):
            reply.summary = call.order.summary
            if call.order.undo:
                reply.order = call.order.number
        return reply
