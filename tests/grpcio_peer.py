"""Either end of a call on plain grpcio, as in the first release and in other programs."""

from contextlib import asynccontextmanager

import grpc

from fogward_proto.pki.identity import certificate_pem, key_pem


def grpcio_channel(identity, endpoint, expected, with_key=True):
    own = (key_pem(identity.key), certificate_pem(identity.certificate)) if with_key else ()
    credentials = grpc.ssl_channel_credentials(certificate_pem(identity.authority), *own)
    options = [("grpc.ssl_target_name_override", expected.tls_name), ("grpc.enable_http_proxy", 0)]
    return grpc.aio.secure_channel(str(endpoint), credentials, options)


@asynccontextmanager
async def grpcio_server(identity, endpoint, services):
    """`services` has the handlers of each service's methods, which take and give bytes."""
    own = key_pem(identity.key), certificate_pem(identity.certificate)
    credentials = grpc.ssl_server_credentials([own], certificate_pem(identity.authority), True)
    handlers = [
        grpc.method_handlers_generic_handler(f"fogward.v1.{name}", methods)
        for name, methods in services.items()
    ]
    server = grpc.aio.server(handlers=handlers)
    server.add_secure_port(str(endpoint), credentials)
    await server.start()
    try:
        yield
    finally:
        await server.stop(grace=None)
