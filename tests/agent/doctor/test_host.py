"""The doctor's word on the memory cgroup, for each way in which a kernel tells of it."""

import pytest

from fogward_agent.doctor.host import memory_cap
from tests.agent.site.test_survey import write

V2, ALL = "sys/fs/cgroup/cgroup.controllers", "proc/cgroups"
CPU = "#subsys_name\thierarchy\tnum_cgroups\tenabled\ncpu\t0\t76\t1\n"


@pytest.mark.parametrize(
    ("files", "is_on"),
    [
        ({V2: "cpuset cpu io memory pids\n", ALL: CPU}, True),
        ({V2: "cpuset cpu io pids\n", ALL: CPU}, False),  # Raspberry Pi OS
        ({ALL: f"{CPU}memory\t4\t7\t1\n"}, True),
        ({ALL: f"{CPU}memory\t0\t1\t0\n"}, False),
        ({}, False),
    ],
)
def test_a_cap_that_does_nothing_is_reported_with_its_cure(tmp_path, files, is_on):
    result, detail = memory_cap(write(tmp_path, files))
    assert (result, "cgroup_enable=memory" in detail) == ("ok" if is_on else "warning", not is_on)
