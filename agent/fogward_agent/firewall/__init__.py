"""Enforces sanctions with nftables.

`enforcer` runs the `table`, which turns a `plan` into `rules` and `elements` and gives them to
`nft`.
"""
