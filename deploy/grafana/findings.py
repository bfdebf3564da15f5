"""The row of findings, which the fleet's dashboard and a node's share."""

from deploy.grafana.panels import Panels, graph

_LEVELS = {
    "sanction": "What is being stopped? `fogward sanctions` names the hosts.",
    "alert": "Which devices need a look today? `fogward status` names them.",
    "note": "What is merely odd? Clean hosts earn notes too, so only a jump is news.",
}


def findings(*matchers: str) -> Panels:
    def in_the_last_hour(level: str) -> str:
        labels = ", ".join([f'level="{level}"', *matchers])
        return f"sum by (kind) (increase(fogward_findings_total{{{labels}}}[1h]))"

    return [
        graph(
            f"{level.capitalize()}s by kind",
            f"{question} Each point counts the hour before it.",
            "none",
            {"{{kind}}": in_the_last_hour(level)},
        )
        for level, question in _LEVELS.items()
    ]
