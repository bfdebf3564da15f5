"""Talks to the kernel's routing and netfilter code over netlink."""
