"""`fogward experiment captures`: the detectors on public captures of real devices."""
