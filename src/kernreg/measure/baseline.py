"""Keeping the outputs of a pinned version, to check the workloads that have no reference."""

from collections.abc import Sequence
from dataclasses import replace

from kernreg.errors import InstallError, KernregError
from kernreg.measure.batches import sample_all
from kernreg.measure.conditions import code_of
from kernreg.measure.sampler import Sampler, Side
from kernreg.measure.shape import Shape
from kernreg.measure.suites import Suites
from kernreg.model.specs import WHOLE_SCRIPT, Style
from kernreg.system.files import digest
from kernreg.worker.messages import BaselineOutputs

# An output is kept only if a second process gives it too.
_PROCESSES = 2
# Raise this when the format of a file of kept outputs changes.
_LAYOUT = 3


class Baseline:
    def __init__(self, suites: Suites) -> None:
        self._suites = suites
        self._tried: set[str] = set()

    def outputs_for(self, shapes: Sequence[Shape], sampler: Sampler) -> BaselineOutputs | None:
        """Run the baseline for those of the shapes that need it. Return None if none does.

        A shape that is skipped or fails in the baseline keeps no output, and stays unchecked.
        """
        pinned, shapes = self._suites.library.at_baseline, list(filter(_lacks_reference, shapes))
        if not (pinned and shapes):
            return None
        library, revision = pinned
        try:
            installed = self._suites.installed(revision, library)
        except InstallError as error:
            raise KernregError(
                f"{error}\nOutputs are checked against that version. Fix its installation, or "
                f"change [baseline] in {library.settings_file}."
            ) from None
        assert library.baseline
        assert installed.suite.references
        key = digest(_LAYOUT, installed.installation.path, code_of(library), library.env)
        folder = installed.suite.references / key
        outputs = BaselineOutputs(folder, revision.label, library.baseline.tolerance)
        installed = installed.with_suite(baseline=replace(outputs, keeping=True))

        missing = []
        for shape in (shape for shape in shapes if str(shape) not in self._tried):
            self._tried.add(str(shape))
            spec = replace(shape.spec, processes=_PROCESSES, compile_ahead=False)
            kept = installed.baseline_of(spec.name)
            if kept and not kept.file(spec.name, shape.params).exists():
                missing.append(Shape(spec, shape.params, [spec.wall_metric]))
        if missing:
            sampler.progress(f"keeping the outputs of {outputs.version}")
            sampler = replace(sampler, quick=False, on_finish=lambda shape: None)
            sample_all(sampler, [Side(installed, missing)])
        return outputs


def _lacks_reference(shape: Shape) -> bool:
    spec = shape.spec
    is_one_call = spec.times_a_call and shape.params not in (*spec.exit_status_shapes, WHOLE_SCRIPT)
    return is_one_call and not spec.has_reference and spec.style is not Style.ENGINE
