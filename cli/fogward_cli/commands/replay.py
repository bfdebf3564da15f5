"""`fogward replay`: what the agent would have done about a log."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fogward_cli.commands.flows import FILES_HELP
from fogward_cli.console.extra import require_console
from fogward_cli.control.options import parse_duration
from fogward_cli.options import AsJson, Detector, Model
from fogward_cli.output.skip_report import SkipReport
from fogward_cli.output.text import warn


def replay(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help=FILES_HELP)],
    local: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CIDR", help="The site's networks or addresses; by default the private ranges."
        ),
    ] = None,
    protected: Annotated[
        list[str] | None,
        typer.Option(metavar="CIDR|MAC", help="Networks, addresses or MACs never to sanction."),
    ] = None,
    blocklist: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Report calls to what this lists. May be repeated."),
    ] = None,
    detector: Detector = None,
    model: Model = None,
    prior: Annotated[str, typer.Option(metavar="NAME", help="starter, or a file.")] = "starter",
    lock_after: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION", help="Lock each settled device so long after the first flow."
        ),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html", help="Also write a page with a timeline and the reasons."
        ),
    ] = None,
    console: Annotated[
        bool, typer.Option("--console", help="Then show it all in the web console, until Ctrl-C.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show a new agent's notes, alerts and sanctions: whom, when and why. Labels are not read.

    The files are read in the order given, as one stream.

    Example: fogward replay conn.log.gz --local 192.168.1.0/24 --report site.html

    Example: fogward replay capture.pcap --console

    Example: fogward replay week.pcap --lock-after 60h
    """
    from fogward_agent.runtime.allocator import tune_collector, tune_for_batches, tune_for_tables
    from fogward_agent.runtime.light_imports import import_hashes_lightly

    tune_for_tables()
    import_hashes_lightly()

    from fogward_agent.replay.blocklists import load_blocklists
    from fogward_agent.replay.decisions import open_decision_log
    from fogward_agent.replay.inputs import ReplayInputs
    from fogward_agent.replay.locking import ReplayLocking
    from fogward_agent.replay.node import ReplayNode, read_files
    from fogward_agent.replay.review import ReviewNode
    from fogward_cli.learning.detector_choice import chosen_detector
    from fogward_cli.output.replay_decisions import print_decisions, print_decisions_as_json
    from fogward_cli.output.replay_locks import print_locks
    from fogward_core.base.addresses import PRIVATE_RANGES, covers_all, spell_mac_or_network
    from fogward_core.detectors.registry import NAMES_WITH_PRIOR
    from fogward_core.devices.site import Protection, Site
    from fogward_core.formats.files import Skipped
    from fogward_lab.report.destination import check_destination, write_report

    lock_seconds = None if lock_after is None else parse_duration(lock_after)
    if console:
        require_console()
    if report:
        from fogward_console.report.summary import ReplaySummary

        check_destination(report, [*files, *(blocklist or ()), model or Path(prior)])
    networks, exempt = _ranges(local) or PRIVATE_RANGES, _ranges(protected)
    spelled = map(spell_mac_or_network, exempt)
    site = Site(networks, [Protection(each, "named by --protected") for each in spelled])
    if covers_all(exempt, networks):
        warn("--protected covers all of --local, so no device can be sanctioned")
    if prior != "starter" and (model or detector not in (None, *NAMES_WITH_PRIOR)):
        warn(f"--prior does nothing beside {'--model' if model else f'--detector {detector}'}")
    node = (ReviewNode if console else ReplayNode)(chosen_detector(detector, model, prior), site)
    tune_for_batches()
    if lock_seconds is not None:
        node.locking = ReplayLocking(node, lock_seconds)
    loaded = load_blocklists(blocklist or (), node.listed, warn)
    inputs = ReplayInputs(files, exempt, prior, model, blocklists=loaded)
    skips, summary = SkipReport(), ReplaySummary(node) if report else None

    def skip(skipped: Skipped) -> None:
        skips(skipped)
        if summary:
            summary.skip(skipped)

    tune_collector()
    with open_decision_log(node.inventory.name_of) as decisions:
        for step in node.play(read_files(files, skip, skips.no_flows)):
            decisions.add(step.decisions)
            if summary:
                summary.add(step)
        skips.finish(node.flows, node.has_names)
        for mac in sorted(site.protected_macs.keys() - site.bindings.neighbours.keys()):
            warn(f"--protected {mac} did nothing, as no flow shows that MAC: give its address")
        if node.locking and not node.locking.has_locked:
            warn(f"no device was locked, as the flows end before --lock-after {lock_after}")
        if report and summary:
            from fogward_console.report.page import render

            write_report(report, render(summary, inputs))
        if as_json:
            lists = {"devices": [each.as_json() for each in node.devices()]}
            if node.locking:
                lists |= {"locks": node.locking.results(), "not_locked": node.locking.not_locked()}
            print_decisions_as_json(decisions, node.flows, skips.count, lists)
        else:
            print_decisions(decisions, node.flows)
            if node.locking and node.locking.has_locked:
                print_locks(node.locking)
        if isinstance(node, ReviewNode):
            import asyncio

            from fogward_agent.replay.service import serve_replay
            from fogward_cli.console.replayed import show_until_stopped

            sys.stdout.flush()
            served = serve_replay(node, decisions, inputs, skips.count)
            asyncio.run(show_until_stopped(served, sys.stderr if as_json else sys.stdout))


def _ranges(given: list[str] | None) -> list[str]:
    return [cidr.strip() for listed in given or () for cidr in listed.split(",")]
