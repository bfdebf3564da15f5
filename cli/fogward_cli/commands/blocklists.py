"""`fogward blocklists`: the state of each blocklist."""

from fogward_agent.control import Answer
from fogward_cli.control.targets import Targets, operator_command
from fogward_cli.output.text import ago, print_table, say
from fogward_core.base.text import counted


@operator_command
def blocklists(targets: Targets) -> None:
    """List the blocklists: what each holds, when it was last checked, and the calls it matched.

    Example: fogward blocklists --json
    """
    targets.call("Blocklists", _show_blocklists)


def _show_blocklists(answer: Answer) -> None:
    if not (lists := answer["lists"]):
        return say("This node has no blocklists. The setting `blocklists` takes files and URLs.")
    counts = "networks", "domains", "left_out", "calls"
    rows = [(*(each[key] for key in counts), ago(each["age"]), each["title"]) for each in lists]
    print_table(("Networks", "Domains", "Left out", "Calls", "Checked", "List"), rows)
    for each in lists:
        if each["problem"]:
            kept = "" if each["age"] is None else " Its last good copy stays in force."
            say(f"{each['title']} cannot be used: {each['problem']}.{kept}")
        if each["unreadable"]:
            say(f"{each['title']} has {counted(each['unreadable'], 'line')} that cannot be read.")
    return None
