"""Finds the message in a line that went through syslog or the journal."""

import re

_CLOCK = r"\d\d:\d\d:\d\d[\d.,:Z+-]*"
_MONTH = r"(?:[^\W\d]{3,5}\.?|\d\d?[月월])"  # journalctl writes it in the user's language
_DAY = rf"(?:\d{{4}} )?{_MONTH} +\d\d?(?: \d{{4}})?"
_STAMP = (
    rf"(?:\w{{3}} )?(?:{_DAY} |\d{{4}}-\d\d-\d\d[T ]){_CLOCK}"
    r"|\[ *\d+\.\d{6}\]|\d+\.\d{6}"  # journalctl's short-monotonic and short-unix
)
_PRIORITY = r"(?:\d{1,6} )?<\d{1,3}>"  # over TCP, the length may come first
_WORD = r"[^\s{]*[^\s{:] "
# A year, a zone, a host or a facility may come before the program, whose name ends in a colon.
_SENDER = rf"(?:(?:{_WORD}){{0,4}}?[^\s{{]+:(?: |(?=[{{@]))|(?:{_WORD}){{1,2}}(?=[{{@]))"
_STRUCTURED_DATA = r'(?:-|(?:\[(?:[^"\]]|"(?:[^"\\]|\\.)*+")*+\])++)(?: |$)'
_RFC_5424 = rf"(?:{_PRIORITY}1 \S+|1 \d{{4}}-\d\d-\d\dT\S+) (?:\S+ ){{4}}{_STRUCTURED_DATA}"
_RFC_3164 = rf"(?:{_PRIORITY} ?)?(?:{_STAMP}) {_SENDER}"
# A server may put its own time and the sender's address before a message's whole header.
_RELAY = rf"(?:{_PRIORITY} ?)?(?:{_STAMP})[ \t](?:[^\s{{]*[^\s{{:][ \t]){{1,2}}"
# A log viewer's export has its columns between tabs, and `docker logs -t` gives only the time.
_VIEWER = rf"(?:{_STAMP})(?: |(?:\t[^\t{{]*+){{0,4}}\t ?)(?=\{{)"
# Without a time there is only a name: a program's, a file's from grep, or one of Docker Compose.
_NAME = r'[\w./-]+(?:(?:\[\d+\])?: ?| +\| )(?=\{")'
_PREFIX = re.compile(
    rf"(?:(?:{_RELAY})??(?:{_RFC_5424}|{_RFC_3164})|{_VIEWER}|{_NAME}|{_PRIORITY}{_SENDER}?"
    r"|(?=@cee:))[\ufeff ]*(?:@cee: *)?"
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
