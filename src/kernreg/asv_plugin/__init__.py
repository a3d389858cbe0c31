"""The code that touches asv's internals. A config has `"plugins": [".kernreg.asv_plugin"]`.

asv has plugin points for repositories and environments. It has none for completing a config,
naming the machine, learning of the commits to come, running benchmarks, saving results, or
finishing and serving the site, so `setup` replaces those. `direction` replaces how asv compares.
"""

from asv.commands import Command, find, run
from asv.commands.compare import Compare
from asv.machine import Machine
from asv.results import Results

from kernreg.asv_plugin import browsing, config, machine, runner
from kernreg.asv_plugin.environment import KernregEnvironment
from kernreg.asv_plugin.repo import Releases

__all__ = ["KernregEnvironment", "Releases", "setup"]


def setup() -> None:
    """asv calls this when it loads the plugin."""
    browsing.adapt_commands()
    for command in Command.__subclasses__():
        config.complete_for(command)
    Machine.load = machine.load
    Machine.save = machine.save
    Compare.run = machine.compare
    run.run_benchmarks = find.run_benchmarks = runner.run_benchmarks
    run.Benchmarks = find.Benchmarks = runner.AnnouncingBenchmarks
    Results.save = runner.save
