"""Which alerts in Suricata's EVE log say that a flow is an attack.

Categories are the descriptions in Suricata's classification.config. A rule's class is the word
after its publisher in the names that Emerging Threats gives, as in "ET SCAN Potential SSH Scan".
"""

import re

from fogward_core.base.addresses import format_address
from fogward_core.base.teachers import Teacher, UntrustedLabel
from fogward_core.errors import InputError
from fogward_core.formats.text.json_records import (
    JsonObject,
    decode_record,
    nested_field,
    read_field,
)
from fogward_core.formats.text.spellings import (
    parse_address,
    parse_byte,
    parse_port,
    parse_protocol,
)
from fogward_core.formats.text.splitters import MAX_LINE_LENGTH
from fogward_core.formats.text.times import parse_time

_CLASS = re.compile(r"(?:ET|ETPRO|GPL) (\w+)|(SURICATA) ")
_IGNORED_CLASSES = {
    # Worth a note, or against an office's rules. SURICATA is its decoder and stream events.
    *("INFO", "ICMP_INFO", "HUNTING", "POLICY", "USER_AGENTS", "JA3", "DYN_DNS", "SURICATA"),
    *("CHAT", "GAMES", "P2P", "INAPPROPRIATE", "FILE_SHARING", "REMOTE_ACCESS", "ADWARE_PUP"),
    *("TA_ABUSED_SERVICES", "DELETED", "RETIRED"),
    # Lists of addresses, which fire whatever the flow does.
    *("CINS", "DROP", "COMPROMISED", "3CORESec", "TOR", "Threatview"),
    # Whoever opened the flow is the victim.
    *("PHISHING", "EXPLOIT_KIT", "WEB_CLIENT", "ACTIVEX"),
}
_HOSTILE_CLASSES = {"SCAN", "DOS", "EXPLOIT", "MALWARE", "TROJAN", "WORM", "CNC", "WEB_SERVER"}
_IGNORED_CATEGORIES = {
    "Potential Corporate Privacy Violation",
    "Inappropriate Content was Detected",
    "Device Retrieving External IP Address Detected",
    "Possibly Unwanted Program Detected",
    "A client was using an unusual port",
    "Detection of a non-standard protocol or event",
    "Decode of an RPC Query",
    "Possible Social Engineering Attempted",
    "Exploit Kit Activity Detected",
}
_VAGUE = "Potentially Bad Traffic"
_SCAN = "Detection of a Network Scan"  # the one attack that has severity 3
_COMMAND_AND_CONTROL = "Malware Command and Control Activity Detected"
_MAX_SEVERITY = 2


def read_alert(line: str) -> UntrustedLabel | None:
    """`line` is an alert event. None if it does not say that its flow is an attack."""
    if len(line) > MAX_LINE_LENGTH:
        raise InputError(f"the alert is longer than {MAX_LINE_LENGTH:,} characters")
    if not (text := line.strip()).startswith("{"):
        raise InputError("not a JSON object")
    event = decode_record(text)
    if not _is_attack(event):
        return None
    at = read_field(event, "timestamp", parse_time)
    # An alert raised as its flow is flushed is stamped long after it, or even before it.
    start = read_field(event, "flow.start", parse_time, at)
    return UntrustedLabel(
        Teacher.SURICATA,
        format_address(read_field(event, "src_ip", parse_address)),
        format_address(read_field(event, "dest_ip", parse_address)),
        read_field(event, "src_port", parse_port, 0),
        read_field(event, "dest_port", parse_port, 0),
        read_field(event, "proto", parse_protocol),
        at=max(at, start),
        age=max(at - start, 0),
        # The ends are the packet's. A bad answer blames the server, unless both are in league.
        one_way=nested_field(event, "alert.category") != _COMMAND_AND_CONTROL,
    )


def _is_attack(event: JsonObject) -> bool:
    severity = read_field(event, "alert.severity", parse_byte)
    category = read_field(event, "alert.category", str, "")
    named = _CLASS.match(read_field(event, "alert.signature", str, ""))
    rule_class = named and (named[1] or named[2])
    rating = nested_field(event, "alert.metadata.signature_severity")
    if rule_class in _IGNORED_CLASSES or category in _IGNORED_CATEGORIES:
        return False
    if rating in (["Informational"], ["Audit"]):
        return False
    if event.get("app_proto") == "dns":
        return False  # without its name, the lookup of a bad domain is like any other
    if category == _VAGUE:
        return rule_class in _HOSTILE_CLASSES
    return severity <= _MAX_SEVERITY or category == _SCAN
