"""The libraries that ship with kernreg."""

import json

from packaging.version import Version

from kernreg.records import Outcome
from kernreg.report.summary import changes
from kernreg.results.store import Store
from support import ROOT


def test_the_root_config_is_diffusers_own():
    def resolved(folder):
        config = json.loads((folder / "asv.conf.json").read_text())
        paths = ("repo", "benchmark_dir", "results_dir", "html_dir")
        return config | {key: (folder / config[key]).resolve() for key in paths}

    assert resolved(ROOT) == resolved(ROOT / "benchmarks/diffusers")


def test_the_committed_sglang_history_opens_whole_and_shows_its_step():
    records = Store(ROOT / "results/sglang").records()
    assert len(records) >= 19
    for record in records:
        has_split_kv = record.release.version >= Version("0.5.14")
        for case, each in record.measurements.items():
            exists = has_split_kv or "SplitKV" not in case.workload
            assert each.outcome is (Outcome.OK if exists else Outcome.SKIPPED)
            assert not each.provisional
    step = "0.5.12.post1 → 0.5.13: Extend, 5 shapes: device time"
    assert any(line.startswith(step) for line in changes(records, records))
