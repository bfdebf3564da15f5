"""Enforces sanctions with nftables.

`enforcer` runs the `table`, which turns a `plan` into `rules` and `elements` and gives them to
`nft`. `matches` names the sets for the connections that a sanction stops or keeps. The files
named `list_*` do the same for listed destinations, in a second table.
"""
