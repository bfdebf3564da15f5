"""Prints docs/settings.md: `python -m fogward_agent.config.settings_page > docs/settings.md`."""

from pydantic.fields import FieldInfo

from fogward_agent.config.settings import Settings

_INTRODUCTION = """\
<!-- Generated: python -m fogward_agent.config.settings_page > docs/settings.md -->
# Agent settings

Flags override `FOGWARD_*` variables, which override the TOML file given with `--config`.
A bad value or an unknown key, in any of the three, stops start-up with exit code 2 and names the
key. An empty variable counts as unset. Relative paths start at the working directory.

| Where | A value | A list |
|---|---|---|
| Flag | `--gossip-interval 10` | `--local 10.0.0.0/8,fd00::/8` |
| Flag, for any setting | `--set gossip_interval=10` | `--set local=10.0.0.0/8,fd00::/8` |
| Variable | `FOGWARD_GOSSIP_INTERVAL=10` | `FOGWARD_LOCAL=10.0.0.0/8,fd00::/8` |
| File | `gossip_interval = 10` | `local = ["10.0.0.0/8", "fd00::/8"]` |

## Settings that depend on each other

Start-up stops, naming both settings, if you set two that contradict each other:

- `alert_evidence`, `rate_limit_evidence` and `block_evidence` must be in that order, or equal.
- `rate_limit_seconds` and `block_seconds` may not be above `longest_seconds`.
- `http_listen`, `gossip_listen`, `decoy_ports`, and a `broker` or `aggregator` on loopback each
  need a TCP port of their own.

A threshold or a length that you leave unset gives way. With only `block_evidence = 20`, the rate
limit's threshold is 20 too, and with only `longest_seconds = 30`, no sanction is longer. Raising
only `alert_evidence` never delays a sanction.

The agent starts, and logs a warning, if it has no source of flows, if `protected` covers all of
`local`, or if a setting does nothing without another, as `gossip_interval` without `peers`.

## Every setting

| Setting | Default | Effect and cost |
|---|---|---|
"""


def settings_page() -> str:
    return _INTRODUCTION + "".join(
        f"| `{name}` | {_default(field)} | {' '.join(str(field.description).split())} |\n"
        for name, field in Settings.model_fields.items()
    )


def _default(field: FieldInfo) -> str:
    if field.default_factory or field.default in (None, ()):
        return ""
    values = field.default if type(field.default) is tuple else [field.default]
    return ", ".join(f"`{str(value).removesuffix('.0')}`" for value in values)


if __name__ == "__main__":
    print(settings_page(), end="")
