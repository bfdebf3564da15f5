"""gRPC, on a Unix socket or under the fleet's mutual TLS.

The library h2 speaks HTTP/2, and this package adds gRPC's framing, statuses and deadlines:
https://github.com/grpc/grpc/blob/master/doc/PROTOCOL-HTTP2.md. grpcio would cost an agent 16 MB,
and grpclib can limit neither a message's size nor the number of connections.
"""
