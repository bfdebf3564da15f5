"""What the demo shows while it runs, within 80 columns and, for eight nodes, 24 lines."""

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from fogward_cli.demo.fleet import DemoAgent
from fogward_cli.demo.settings import SharingMode
from fogward_cli.output.run_summary import percent
from fogward_core.base.text import escape_unprintable
from fogward_generator.feed import Feed
from fogward_generator.scoring import Scoreboard

MAX_CELL_WIDTH = 31
INTAKE = "Flows\njudged", "Labels\nlearned"
GOSSIP = "Gossip\nswaps", "Nodes\nheard"
ROUNDS = "Updates\nsent", "Models\ntaken"
SCORES = "Attacks\nflagged", "Benign\nflagged", "Attackers\ncaught", "Clean\naccused"
SHARING_TITLES = {
    "gossip": "teaching each other by gossip",
    "aggregator": "averaging through an aggregator",
    None: "working alone",
}


def live_screen(
    feed: Feed, agents: list[DemoAgent], detector: str, sharing: SharingMode, link: str = ""
) -> Group:
    minutes = feed.traffic_time / 60
    title = Text.assemble(
        (f" Gateways {SHARING_TITLES[sharing]}", "bold"),
        f" ({detector}): ",
        f"{minutes:.0f} min of traffic" if feed.traffic_time else "starting",
    )
    # At the top, as a screen that is too short loses its end.
    console = [Text.assemble(" Open ", (link, "bold underline"))] if link else []
    return Group(title, *console, _nodes(feed.board, agents, sharing), _latest(feed.board))


def _nodes(board: Scoreboard, agents: list[DemoAgent], sharing: SharingMode) -> Table:
    table = Table("Node", box=box.SIMPLE_HEAD, padding=0, header_style="cyan")
    in_rounds = sharing == "aggregator"
    for column in (*INTAKE, *(ROUNDS if in_rounds else GOSSIP), *SCORES):
        table.add_column(column, justify="right", min_width=7)
    for agent in agents:
        score, counters = board.nodes[agent.name], agent.counters
        mistakes = len(score.clean_hosts & score.sanctioned)
        table.add_row(
            agent.name,
            f"{score.flows_judged:,}",
            f"{counters.labels_learned:,}",
            str(counters.contributed if in_rounds else counters.exchanges),
            str(counters.received if in_rounds else counters.origins),
            percent(score.counts.recall),
            percent(score.counts.false_positive_rate),
            f"{len(score.attackers & score.sanctioned)}/{len(score.attackers)}",
            f"[{'red' if mistakes else 'green'}]{mistakes}/{len(score.clean_hosts)}",
        )
    return table


def _latest(board: Scoreboard) -> Table:
    table = Table(box=None, header_style="cyan")
    for column in ("Node", "Host", "Latest sanction", "Attack, in truth"):
        table.add_column(column, no_wrap=True, max_width=MAX_CELL_WIDTH)
    for node, host, effect in board.latest_sanctions:
        score = board.nodes[node]
        otherwise = "none" if host in score.hosts else "unknown"
        truth = score.last_attack.get(host) or score.last_infection.get(host, otherwise)
        colour = "red" if effect.startswith("block") else "yellow"
        sanction = Text(escape_unprintable(effect), colour)
        table.add_row(node, Text(escape_unprintable(host)), sanction, Text(truth.replace("_", " ")))
    return table
