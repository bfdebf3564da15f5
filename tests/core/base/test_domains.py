from pathlib import Path

from publicsuffixlist import PSLFILE, PublicSuffixList

from fogward_core.base.domains import is_public, registrable_domain


def test_each_name_gets_what_the_whole_list_says():
    whole = PublicSuffixList(accept_encoded_idn=False)
    lines = Path(PSLFILE).read_text(encoding="utf-8").splitlines()
    rules = [line.lstrip("!*.") for line in lines if line and not line.startswith("//")]
    odd = ["", ".", "lan", "printer.lan", "a..com", "WWW.Example.CO.UK.", "a.b.xn--p1ai"]
    for name in [*odd, *rules, *(f"a.b.{rule}" for rule in rules)]:
        assert registrable_domain(name) == (whole.privatesuffix(name) or name)
        assert is_public(name) == (whole.privatesuffix(name, accept_unknown=False) is not None)
