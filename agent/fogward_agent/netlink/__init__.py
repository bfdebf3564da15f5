"""Talking to the kernel's routing and netfilter code."""
