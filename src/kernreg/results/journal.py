"""What a run has measured since a results file was last written.

Writing that file anew for each shape would cost more with every case in it. A journal lies beside
the file, and gains one line for each shape: a record, in the format of the file itself.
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
    """To the journal of this results file. False if a killed process has torn its last line."""
    with path.with_suffix(SUFFIX).open("a+b") as file:
        if file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            return False
        file.write(as_text(record).encode())
        file.flush()
        os.fsync(file.fileno())
    return True


def read(path: Path) -> Record:
    """A results file with its journal, less any line that is torn."""
    # The journal comes first, for a run may fold it into the file at any moment.
    own, lines = path.with_suffix(SUFFIX), []
    with suppress(FileNotFoundError):
        lines = read_text(own, limits.STORED_FILE).split("\n")[:-1]
    record = read_record(path)
    more = [parse(line, f"{own}, line {number},") for number, line in enumerate(lines, 1)]
    return record.merged(*more) if more else record
