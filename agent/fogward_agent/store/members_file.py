"""The file members.json. The survey reads it too, with or without a running agent."""

from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import field

from fogward_agent.store.json_file import JsonFile, VersionedJson
from fogward_core.federation.gossip.membership import SavedMember

CallRole = Literal["caller", "callee"]  # one address is kept for each, as a member may have two


class SavedSighting(NamedTuple):
    """An address at which a member showed its key, as the caller or the callee."""

    name: str
    role: CallRole
    address: str


class SavedMembers(VersionedJson, kw_only=True):
    """The content of members.json, which is what a node knows of its fleet."""

    members: list[SavedMember] = field(default_factory=list)
    # A member's last revoked key, if it has since shown a later one.
    outlived: dict[str, int] = field(default_factory=dict)
    sightings: list[SavedSighting] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)


def members_file(state_dir: Path) -> JsonFile[SavedMembers]:
    without = "The node learns its fleet again from its seeds and callers"
    return JsonFile(state_dir / "members.json", SavedMembers, without)


def read_members(state_dir: Path) -> SavedMembers:
    return members_file(state_dir).read() or SavedMembers()
