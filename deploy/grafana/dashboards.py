"""Puts the dashboards together. `make dashboards` writes their JSON."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink, QueryVariable, Row
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    VariableRefresh,
    VariableSort,
)

from deploy.grafana import fleet, learning, node
from deploy.grafana.panels import DATA_SOURCE

FOLDER = Path(__file__).parent / "provisioning" / "dashboards"
DASHBOARDS = {
    "fleet": ("Fogward fleet", fleet.rows),
    "node": ("Fogward node", node.rows),
    "learning": ("Fogward learning and federation", learning.rows),
}
TAGS = ["fogward"]


def render(name: str) -> str:
    title, rows = DASHBOARDS[name]
    builder = (
        Dashboard(title)
        .uid(f"fogward-{name}")
        .description(f"Generated from deploy/grafana/{name}.py by `make dashboards`.")
        .tags(TAGS)
        .link(
            DashboardLink("Fogward").type(DashboardLinkType.DASHBOARDS).tags(TAGS).keep_time(True)
        )
        .readonly()
        .time("now-5m", "now")
        .refresh("5s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
    )
    if name == "node":
        builder.with_variable(_choice_of_node())
    for heading, panels in rows().items():
        builder.with_row(Row(heading))
        for panel in panels:
            builder.with_panel(panel)
    dashboard = builder.build()
    for link in dashboard.links or ():
        # The SDK puts every link in the controls menu, where Grafana 12.3 does not draw this kind.
        link.placement = None  # type: ignore[assignment]
    for index, built in enumerate(dashboard.panels or (), start=1):
        built.id_val = index
    return json.dumps(dashboard, cls=JSONEncoder, indent=2, sort_keys=True) + "\n"


def _choice_of_node() -> QueryVariable:
    return (
        QueryVariable("node")
        .label("Node")
        .datasource(DATA_SOURCE)
        .query('label_values(up{job="fogward-agent"}, node)')  # which lists the dead ones too
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.NATURAL_ASC)
    )


if __name__ == "__main__":
    for each in DASHBOARDS:
        (FOLDER / f"{each}.json").write_text(render(each))
