"""`kernreg doctor`."""

import argparse
from collections.abc import Sequence

from kernreg.cli.arguments import here
from kernreg.config.workspace import Workspace
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine
from kernreg.environment.turns import turn
from kernreg.errors import KernregError
from kernreg.measure.checkup import Observation, check_up
from kernreg.system import cleanup
from kernreg.system.terminal import Tracker, say
from kernreg.text import counted


def doctor(args: argparse.Namespace) -> int:
    with cleanup.scratch() as scratch, Tracker() as tracker:
        try:
            workspace = here()
        except KernregError:
            workspace = Workspace(scratch)
        machine, environments = Machine.detect(), Environments(workspace.cache, tracker)
        with turn(machine, tracker, scratch):
            observations = list(check_up(machine, environments))
    _print(observations)
    return int(any(observation.remedy for observation in observations))


def _print(observations: Sequence[Observation]) -> None:
    problems = sum(bool(observation.remedy) for observation in observations)
    say(f"{counted(problems, 'problem') if problems else 'No problems'}.\n", "bold")
    width = max(len(observation.topic) for observation in observations)
    for observation in observations:
        mark, style = ("!", "bold") if observation.remedy else (" ", None)
        say(f"{mark} {observation.topic:{width}}  {observation.state}", style)
        if observation.remedy:
            say(f"  {'':{width}}  {observation.remedy}")
