"""`kernreg doctor`."""

import argparse

from kernreg import janitor
from kernreg.cli.arguments import Commands, add_command, here
from kernreg.environment.installs import Environments
from kernreg.environment.machine import Machine
from kernreg.environment.turns import turn
from kernreg.errors import KernregError
from kernreg.measure.checkup import check_up
from kernreg.report.terminal import Tracker, print_observations
from kernreg.workspace import Workspace


def register(commands: Commands) -> None:
    add_command(commands, "doctor", doctor, "say whether this machine is fit to measure")


def doctor(args: argparse.Namespace) -> int:
    with janitor.scratch() as scratch, Tracker() as tracker:
        try:
            workspace = here()
        except KernregError:
            workspace = Workspace(scratch)
        machine, environments = Machine.detect(), Environments(workspace.cache, tracker)
        with turn(machine, tracker, scratch):
            observations = list(check_up(machine, environments, tracker))
    print_observations(observations)
    return int(any(observation.remedy for observation in observations))
