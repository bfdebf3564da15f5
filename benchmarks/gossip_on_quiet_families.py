"""Measures what gossip adds on real quiet infections, and what it costs on clean devices.

python -m benchmarks.gossip_on_quiet_families TABLE [--family NAME] [--teacher feedback|host]

TABLE lists captures, with the columns file, local, truth, hosts and about. The `about` of an
infection reads "Family, ...; calls ADDRESS:PORT ...". One node replays a capture, and its first
calls to those controllers are labelled. A second node gets nothing but its summaries, and replays
each other capture of the family, beside a node that is alone. Last, a node that has heard from
every capture of a family, or of all infections, replays the clean ones. With `--teacher host`, the
operator labels all that the infected host did, its ordinary work too.
"""

import argparse
import csv
import re
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fogward_agent.replay.decisions import SANCTIONS, ReplayDecision
from fogward_agent.replay.node import ReplayNode, read_files
from fogward_core.base.addresses import Networks
from fogward_core.base.verdicts import Labels
from fogward_core.detectors.registry import make_detector
from fogward_core.devices.site import Site
from fogward_core.errors import InputError
from fogward_core.features.scaling import DIMENSION
from fogward_core.jobs import catch_up
from fogward_core.labels.selection import FlowSelection
from fogward_core.models.priors import read_prior

MIN_CALLS, MIN_SECONDS = 20, 3600.0  # of calls to a controller, before somebody notices
LEVELS = {"note": ("note",), "alert": ("alert",), "sanction": SANCTIONS}


class Capture(NamedTuple):
    path: Path
    local: tuple[str, ...]
    hosts: tuple[str, ...]
    controllers: tuple[str, ...]

    @property
    def name(self):
        return self.path.name.partition(".")[0]


def read_table(table, folder):
    """The captures of each family, and the clean ones."""
    families, clean = defaultdict(dict), {}
    with table.open() as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            controllers = tuple(re.findall(r"([\d.]+):\d+", row["about"]))
            if row["truth"] == "clean" or (row["truth"] == "quiet" and controllers):
                among = clean if row["truth"] == "clean" else families[row["about"].split(",")[0]]
                earlier = among[row["file"]].hosts if row["file"] in among else ()
                hosts, local = (*earlier, *row["hosts"].split()), tuple(row["local"].split(","))
                among[row["file"]] = Capture(folder / row["file"], local, hosts, controllers)
    return {name: list(each.values()) for name, each in families.items()}, list(clean.values())


def node_for(capture):
    detector = make_detector("pooled", DIMENSION, prior=read_prior("starter"))
    return ReplayNode(detector, Site(capture.local))


def play(node, capture):
    return node.play(read_files([capture.path], lambda _: None))


def labelled_summary(capture, teacher):
    """What a node tells its peers once the capture's first calls to a controller are labelled."""
    node, ids, first = node_for(capture), [], None
    hosts, controllers = Networks(capture.hosts), Networks(capture.controllers)
    for step in play(node, capture):
        calls = step.new & hosts.contains(step.flows.src) & controllers.contains(step.flows.dst)
        ids += step.flows.id[calls].tolist()
        if calls.any():
            first = first or step.at[calls][0]
            if len(ids) >= MIN_CALLS and step.at[-1] - first >= MIN_SECONDS:
                break
    if teacher == "feedback":
        node.teach(Labels(np.array(ids, np.uint64), np.ones(len(ids), bool)), 0.0)
        summary = node.ledger.draft(np.inf)
    else:
        for host in capture.hosts:
            for controller in [None] if teacher == "host" else capture.controllers:
                try:
                    node.correct(FlowSelection(host, peer=controller), True, 0.0)
                except InputError:  # it has not called that one yet
                    continue
        summary = node.ledger.draft_corrections()
    origin = summary.origin.replace(node.name, capture.name)
    return replace(summary, origin=origin), len(ids)


def reports(capture, summaries, hours):
    """The decisions about the capture's hosts, each with its hours since the first flow."""
    node, found, began = node_for(capture), [], None
    for summary in summaries:
        node.ledger.receive(summary, 0.0)
    catch_up(node.detector)
    for step in play(node, capture):
        found += step.decisions
        if len(step.at):
            began = step.at[0] if began is None else began
            if step.at[-1] - began > 3600 * hours:
                break
    found += [ReplayDecision.of_notice(each, node.site) for each in node.finish()]
    return [
        ((each.at - began) / 3600, each)
        for each in found
        if each.json["host"] in capture.hosts and each.at - began <= 3600 * hours
    ]


def firsts(found):
    """When each level was first reached, and by what kind of finding."""
    cells = []
    for responses in LEVELS.values():
        reached = [(at, each) for at, each in found if each.response in responses]
        at, first = min(reached, key=lambda pair: pair[0], default=(0, None))
        cells.append(f"{at:.2f} h, {first.json['kind']}" if first else "-")
    return cells


def counts(found):
    return [sum(each.response in responses for _, each in found) for responses in LEVELS.values()]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("table", type=Path)
    parser.add_argument("--folder", type=Path, help="of the captures; by default the table's")
    parser.add_argument("--family", action="append", help="by default all")
    parser.add_argument("--teacher", choices=("operator", "feedback", "host"), default="operator")
    parser.add_argument("--hours", type=float, default=24.0, help="replayed of each capture")
    parser.add_argument("--clean", type=Path, help="another table, whose clean captures are used")
    options = parser.parse_args()
    folder = options.folder or options.table.parent
    families, _ = read_table(options.table, folder)
    _, clean = read_table(options.clean or options.table, folder)
    families = {name: families[name] for name in options.family or families}
    alone = cache(lambda capture: reports(capture, [], options.hours))
    summaries = defaultdict(list)

    print_head("Replayed", "Labelled elsewhere", *(f"First {level}" for level in LEVELS))
    for family, captures in families.items():
        lessons = {each: labelled_summary(each, options.teacher) for each in captures}
        summaries[family] = [summary for summary, _ in lessons.values()]
        if len(captures) == 1:  # there is no other capture to replay
            continue
        for capture in captures:
            print_row(capture.name, "nothing", *firsts(alone(capture)))
            for other, (summary, calls) in lessons.items():
                if other != capture:
                    found = reports(capture, [summary], options.hours)
                    print_row(capture.name, f"{calls} calls of {other.name}", *firsts(found))

    everything = [each for heard in summaries.values() for each in heard]
    summaries = {family: heard for family, heard in summaries.items() if len(heard) > 1}
    summaries[f"all {len(everything)} infections"] = everything
    print_head(
        f"On {len(clean)} clean captures", "Notes", "Alerts", "Sanctions", "Where it differs"
    )
    print_row("alone", *counts([pair for each in clean for pair in alone(each)]), "")
    for family, heard in summaries.items():
        found = {each: reports(each, heard, options.hours) for each in clean}
        differs = [
            each.name for each in clean if counts(found[each])[1:] != counts(alone(each))[1:]
        ]
        totals = counts([pair for each in found.values() for pair in each])
        print_row(f"having heard of {family}", *totals, ", ".join(differs))


if __name__ == "__main__":
    main()
