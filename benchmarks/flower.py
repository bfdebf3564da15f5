"""One FedAvg task in Flower's simulation and in `fogward federate`. docs/figures.md has the method.

    python -m venv .venv-flower
    .venv-flower/bin/pip install -r benchmarks/flower_app/requirements.txt
    python -m benchmarks.flower KDDTrain+.txt

A missed target is a row of the table, and no error.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).resolve().parents[1]
APP = ROOT / "benchmarks/flower_app"
ROUNDS = 10
MAX_RATIO = 0.5  # of Flower's time and memory
ACCURACY_TOLERANCE = 0.0002  # the two round their averages differently
MAX_SECONDS = 600
MIN_PAUSE, SAMPLING_SHARE = 0.05, 0.05  # reading many processes must not take a core from them

# Only loopback is there, and whatever a run leaves behind ends with it.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"),
    *("sh", "-c", 'ip link set lo up && "$@"; exit', "sh"),
]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
OFFLINE = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which, on Linux too, keeps Ray on 127.0.0.1
}


class Figures(NamedTuple):
    accuracy: float
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(command: list, folder: Path, environment: dict[str, str]) -> Figures:
    """Runs a command that prints its result, or else writes it to result.json in `folder`."""
    result, output, log = (folder / name for name in ("result.json", "output", "log"))
    result.unlink(missing_ok=True)
    cpu, peak, started = {}, 0, time.monotonic()
    with output.open("w") as out, log.open("w") as errors:
        environment = os.environ | ONE_THREAD | environment
        root = psutil.Popen(
            [*ISOLATED, *command], cwd=folder, env=environment, stdout=out, stderr=errors
        )
        try:
            while root.poll() is None and time.monotonic() - started < MAX_SECONDS:
                total, began = 0, time.process_time()
                for process in root.children(recursive=True):
                    with suppress(psutil.Error):  # it has just ended
                        cpu[process.pid] = sum(process.cpu_times()[:2])
                        total += process.memory_full_info().pss
                peak = max(peak, total)
                with suppress(psutil.TimeoutExpired):
                    root.wait(max((time.process_time() - began) / SAMPLING_SHARE, MIN_PAUSE))
        finally:
            with suppress(psutil.NoSuchProcess):
                root.kill()
    seconds = time.monotonic() - started
    try:
        found = json.loads((result if result.exists() else output).read_text())
    except ValueError:
        sys.exit(f"{command[0]} gave no result:\n{output.read_text()}{log.read_text()}")
    return Figures(found["federated"]["accuracy"], seconds, sum(cpu.values()), peak / 1e6)


def flower(venv: Path, folder: Path, nodes: int) -> dict[str, Figures]:
    """Flower through the command that it recommends, and through its older, lighter function."""
    (folder / "config.toml").write_text('[superlink.local]\naddress = ":local-in-memory:"\n')
    environment = OFFLINE | {
        "PATH": f"{venv / 'bin'}:{os.environ['PATH']}",
        "PYTHONPATH": ":".join(str(ROOT / each) for each in (APP, "examples", "lab", "core")),
        **dict.fromkeys(("TASK", "FLWR_HOME", "RAY_TMPDIR"), str(folder)),
        "NODES": str(nodes),
        "ROUNDS": str(ROUNDS),
    }
    federation = f"num-supernodes={nodes} client-resources-num-cpus=1"
    commands = {
        "Flower, `flwr run`": [
            "flwr",
            "run",
            APP,
            "local",
            "--stream",
            "--federation-config",
            federation,
        ],
        "Flower, `run_simulation`": ["python", "-c", "import apps; apps.simulate()"],
    }
    return {name: measure(command, folder, environment) for name, command in commands.items()}


def fogward(data: Path, folder: Path, nodes: int) -> Figures:
    settings = {
        "detector": f"{ROOT}/examples/federated_numpy.py:Network",
        **{"dataset": "nsl-kdd", "train": str(data), "nodes": nodes, "partition": "even"},
        **{"topology": "server", "rule": "mean", "rounds": ROUNDS, "arrival_rounds": 1},
        **{"baselines": [], "curve_rows": 10**9},  # every test row, after every round
    }
    experiment = folder / "experiment.toml"
    experiment.write_text(
        "".join(f"{key} = {json.dumps(each)}\n" for key, each in settings.items())
    )
    command = [Path(sys.executable).with_name("fogward"), "federate", experiment, "--json"]
    return measure(command, folder, {})


def print_rows(nodes: int, ours: Figures, theirs: dict[str, Figures]) -> None:
    for name, each in (theirs | {"Fogward": ours}).items():
        print(
            f"| {nodes} | {name} | {each.accuracy:.2%} | {each.seconds:.1f} s "
            f"| {each.cpu_seconds:.1f} s | {each.megabytes:,.0f} MB |"
        )
    accuracies, *costs = zip(*theirs.values(), strict=True)
    gap = ours.accuracy - max(accuracies)
    wall, cpu, memory = (own / min(each) for own, each in zip(ours[1:], costs, strict=True))
    met = abs(gap) <= ACCURACY_TOLERANCE and max(wall, memory) <= MAX_RATIO
    print(
        f"| {nodes} | Against Flower's best: target {'met' if met else 'missed'} "
        f"| {100 * gap:+z.2f} | {wall:.0%} | {cpu:.0%} | {memory:.0%} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="NSL-KDD's KDDTrain+.txt")
    parser.add_argument("--flower", type=Path, default=ROOT / ".venv-flower", help="its venv")
    parser.add_argument("--nodes", type=int, nargs="+", default=[8, 100])
    options = parser.parse_args()
    if not (options.flower / "bin/flwr").exists():
        parser.error(f"{options.flower} has no Flower; --help says how to install it")
    print("| Nodes | Simulator | Accuracy | Time | CPU time | Peak memory |\n" + "|---" * 6 + "|")
    for nodes in options.nodes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            ours = fogward(options.data.resolve(), folder, nodes)
            # Apart, or this process would hold a share of numpy's pages and lower our PSS.
            subprocess.run(
                [sys.executable, "-m", "benchmarks.flower_task", folder], cwd=ROOT, check=True
            )
            print_rows(nodes, ours, flower(options.flower.resolve(), folder, nodes))


if __name__ == "__main__":
    main()
