"""`fogward experiment fleet`: what sharing gains a fleet, and how gossip scales."""
