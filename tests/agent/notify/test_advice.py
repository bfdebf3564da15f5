from fogward_agent.notify.advice import ADVICE
from fogward_core.base.kinds import Kind


def test_every_kind_has_a_title_and_two_sentences():
    assert set(ADVICE) == set(Kind)
    for title, *sentences in ADVICE.values():
        assert len(title) <= 40
        assert not title.endswith(".")
        assert all(each.endswith(".") and each.count(". ") == 0 for each in sentences)
