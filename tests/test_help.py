"""`--help` is the reference of the commands and their options."""

import re
import shlex

import pytest

from kernreg.cli.manual import COMMANDS
from kernreg.cli.parser import parse


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_80_columns_and_has_an_example_that_parses(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    with pytest.raises(SystemExit, match="0"):
        parse([command, "--help"])
    printed = capsys.readouterr().out

    assert [line for line in printed.splitlines() if len(line) > 80] == []
    example = re.search(rf"Example: (?:\w+=\S+ )?kernreg ({command}\b.*)", printed)
    assert parse(shlex.split(example[1])).function.startswith("kernreg.cli.")
