"""What each kind of finding means and what to do about it, in words for a non-expert."""

from typing import NamedTuple

from fogward_core.base.kinds import Kind


class Advice(NamedTuple):
    """The wording of one kind, which notifications and the console share."""

    title: str  # what the host is doing, without a full stop
    meaning: str  # one sentence on what that usually means
    action: str  # one sentence on what to do


ADVICE: dict[str, Advice] = {
    Kind.SCAN: Advice(
        "Scanning other hosts",
        "Malware does this to find its next victims, and so do tools that map a network.",
        "Unless someone ran such a tool on it, unplug the device, reset it and update it.",
    ),
    Kind.FLOOD: Advice(
        "Flooding a target",
        "A hijacked device does this to knock a server offline, and a faulty one can by accident.",
        "Unless you are running a load test, unplug the device, reset it and update it.",
    ),
    Kind.GUESSING: Advice(
        "Guessing passwords",
        "Malware does this to break into other devices, and so does an app with an old password.",
        "Correct the saved password if there is one, or else unplug the device and reset it.",
    ),
    Kind.SPAM: Advice(
        "Sending mail to many servers",
        "Only a mail server has reason to, so any other device is most likely sending spam.",
        "Unless it is your mail server, unplug the device, reset it and update it.",
    ),
    Kind.FORGERY: Advice(
        "Sending from false addresses",
        "Malware does this to hide an attack, and a badly set up router can look the same.",
        "Unless it routes for other devices, unplug the device, reset it and update it.",
    ),
    Kind.BEACON: Advice(
        "Calling one place again and again",
        "Malware does this to ask for orders, and a healthy device to check in with its maker.",
        "Check whether the destination belongs to its maker, and reset the device if it does not.",
    ),
    Kind.LONG_CONNECTION: Advice(
        "Holding a connection open for hours",
        "Malware does this to wait for orders, and so does a remote-access or messaging service.",
        "Check whether the destination is a service that you use, and reset the device if not.",
    ),
    Kind.DNS_TUNNEL: Advice(
        "Hiding data in name look-ups",
        "Malware does this to slip past firewalls, and a few security products do it too.",
        "Check whether the domain belongs to software that you use, and reset the device if not.",
    ),
    Kind.GENERATED_NAMES: Advice(
        "Looking up made-up names",
        "Malware does this to find its controller, and a healthy device hardly ever does.",
        "Unplug the device and reset it, or run a virus scan if it is a computer.",
    ),
    Kind.UPLOAD: Advice(
        "Sending far more than usual",
        "Someone may be copying its data, or it may have begun a backup or a video stream.",
        "If nobody started an upload there, block the device and change its passwords.",
    ),
    Kind.NEW_DESTINATION: Advice(
        "Talking to somewhere new",
        "A device with fixed habits does this after an update, or after it has been taken over.",
        "Check whether the destination belongs to its maker, and reset the device if it does not.",
    ),
    Kind.REFUSED: Advice(
        "Calling outside its lock",
        "A locked device does this after an update, or after it has been taken over.",
        "Allow the destination if it belongs to its maker, and reset the device if it does not.",
    ),
    Kind.LISTED: Advice(
        "Calling a known bad address",
        "The destination is on one of your blocklists, or an operator has marked it as hostile.",
        "Unless the listing is a mistake, unplug the device, reset it and update it.",
    ),
    Kind.LEARNED: Advice(
        "Acting like a known attack",
        "Its traffic resembles what this gateway or its peers were taught is an attack.",
        "Look at what it contacted, and unplug the device and reset it if you cannot explain that.",
    ),
}
