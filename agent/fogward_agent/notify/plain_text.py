"""Makes outside text harmless in any service's message.

Apprise escapes plain text where it converts it to HTML or Markdown. But Discord and Slack get it as
it is and act on `@everyone` and `<!channel>`, and nearly every app turns a domain into a link.
"""

import re
import unicodedata

_LOOK_ALIKES = str.maketrans(
    {
        "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
        ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
        "\N{IDEOGRAPHIC FULL STOP}": ".",  # a browser takes it for a dot
        "[": "(",
        "]": ")",
        "@": "(at)",
        "`": "'",
    }
    | dict.fromkeys("*~|\\", " ")
)
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")  # a single one inside a word is none
_ENTITY = re.compile(r"&(?=#?\w+;)")
_DOMAIN_DOT = re.compile(r"(?<=\S)\.(?=[^\W\d])")


def plain_text(text: str, limit: int) -> str:
    """Returns one line of about `limit` characters at most, with no markup, mention or link.

    >>> plain_text("called evil.example.com (192.0.2.1)", 80)
    'called evil[.]example[.]com (192.0.2.1)'
    >>> plain_text("@everyone **cam_1**\\r\\nBcc: x", 80)
    '(at)everyone cam_1 Bcc: x'
    """
    text = unicodedata.normalize("NFKC", text).translate(_LOOK_ALIKES)
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    text = " ".join(_ENTITY.sub("& ", _EMPHASIS.sub(" ", text)).split())
    if len(text) > limit:
        text = text[: limit - 1].rstrip() + "\N{HORIZONTAL ELLIPSIS}"
    return _DOMAIN_DOT.sub("[.]", text).replace("://", "[:]//")
