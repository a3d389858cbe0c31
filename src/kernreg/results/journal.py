"""The journal of a results file, which holds what was measured since the file was written.

Rewriting the file after each shape would cost more with every case in it. So a run appends one line
for each shape to a journal beside the file. Each line is a record in the file's own format.
"""

import os
from contextlib import suppress
from pathlib import Path

from kernreg import limits
from kernreg.model.record import Record
from kernreg.results.codec import as_text, parse, read_record
from kernreg.system.files import read_text

SUFFIX = ".journal"


def append(path: Path, record: Record) -> bool:
    """Append to a results file's journal. Return False if a kill has torn its last line."""
    with path.with_suffix(SUFFIX).open("a+b") as file:
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            return False
        file.write(as_text(record).encode())
        file.flush()
        os.fsync(file.fileno())
    return True


def read(path: Path) -> Record:
    """Read a results file together with its journal, leaving out a torn last line."""
    # Read the journal first, since a run may fold it into the file at any moment.
    journal, lines = path.with_suffix(SUFFIX), []
    with suppress(FileNotFoundError):
        lines = read_text(journal, limits.STORED_FILE).split("\n")[:-1]
    record = read_record(path)
    more = [parse(line, f"{journal}, line {number},") for number, line in enumerate(lines, 1)]
    return record.merged(*more) if more else record
