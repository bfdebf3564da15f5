"""A name and a MAC for each simulated device, so that a site looks like one in the console."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fogward_core.base.names import NameKind, NameRecord
from fogward_generator.traffic.lan import Lan

# For each kind of device, what it may call itself and the start of its maker's MACs.
_PRODUCTS = {
    "sensor": {"thermometer": 0x240AC4, "motion": 0xD81F12, "air-quality": 0x70EE50},
    "meter": {"power-meter": 0x8CAAB5, "smart-plug": 0x50C7BF, "light-switch": 0x94103E},
    "camera": {"camera": 0x4419B6, "cam": 0xEC71DB, "ipcam": 0xACCC8E},
    "hub": {"hue-bridge": 0x001788, "controller": 0xDCA632, "echo": 0x44650D},
    "phone": {"iphone": 0xF01898, "pixel": 0x3C286D, "galaxy": 0x8C7712},
    "tv": {"roku": 0xB0A737, "tv": 0xA823FE},
    "router": {"access-point": 0x24A43C},
    "server": {"nas": 0x001132},
}
_GATEWAY_MAKER = 0xE45F01
_PLACES = "kitchen hall garage office porch workshop cellar attic garden lobby barn studio"
_USES = "work guest family spare office travel"


def host_names(lan: Lan, kinds: Sequence[str], seed: Sequence[int]) -> list[NameRecord]:
    """Returns what each device would tell a DHCP server, undated. No two names are alike."""
    random = np.random.default_rng(seed)
    mac = _GATEWAY_MAKER << 24 | int(random.integers(2**24))
    records = [NameRecord(0.0, NameKind.HOST_NAME, lan.gateway.item(), "gateway", mac=mac)]
    uses = Counter[str]()
    for address, kind in zip(lan.devices.tolist(), kinds, strict=True):
        product = str(random.choice(list(_PRODUCTS[kind])))
        name = f"{random.choice((_USES if kind == 'phone' else _PLACES).split())}-{product}"
        uses[name] += 1
        name += f"-{uses[name]}" if uses[name] > 1 else ""
        mac = _PRODUCTS[kind][product] << 24 | int(random.integers(2**24))
        records.append(NameRecord(0.0, NameKind.HOST_NAME, address, name, mac=mac))
    return records
