"""Finds the message in a line that went through syslog or the journal."""

import re

_CLOCK = r"\d\d:\d\d:\d\d[\d.,:Z+-]*"
_STAMP = (
    rf"(?:\w{{3}} )?(?:[^\W\d]{{3,5}}\.? +\d\d? (?:\d{{4}} )?|\d{{4}}-\d\d-\d\d[T ]){_CLOCK}"
    r"|\[ *\d+\.\d{6}\]|\d+\.\d{6}"  # journalctl's short-monotonic and short-unix
)
_PRIORITY = r"(?:\d{1,6} )?<\d{1,3}>"  # over TCP, the length may come first
_WORD = r"[^\s{]*[^\s{:] "
# A year, a zone, a host or a facility may come before the program, whose name ends in a colon.
_SENDER = rf"(?:(?:{_WORD}){{0,4}}?[^\s{{]+:(?: |(?=[{{@]))|(?:{_WORD}){{1,2}}(?=[{{@]))"
_RFC_5424 = rf'{_PRIORITY}1 (?:\S+ ){{5}}(?:-|(?:\[(?:[^"\]]|"(?:[^"\\]|\\.)*+")*+\])++)(?: |$)'
_PREFIX = re.compile(
    rf"(?:{_RFC_5424}|(?:{_PRIORITY} ?)?(?:{_STAMP}) {_SENDER}|{_PRIORITY}{_SENDER}?|(?=@cee:))"
    r"[\ufeff ]*(?:@cee: *)?"
)
_REMARK = re.compile(rf"-- .* --$|(?:{_STAMP}) (?:\S+ )?(?:last message repeated|-- MARK --)")


def syslog_message(line: str) -> str | None:
    """What follows the prefix, or None if the line has none.

    Only JSON that is the whole message counts as a record. Other programs quote what strangers
    send them, as sshd does with a user's name.

    >>> syslog_message('<174>Jan  2 10:00:00 fw suricata[7]: @cee: {"event_type":"flow"}')
    '{"event_type":"flow"}'
    """
    if prefix := _PREFIX.match(line):
        return line[prefix.end() :]
    return "" if _REMARK.match(line) else None
