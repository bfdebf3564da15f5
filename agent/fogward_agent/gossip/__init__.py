"""Exchanges summaries and member lists with peers over gRPC. `component` assembles the parts."""
