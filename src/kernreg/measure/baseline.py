"""Having a pinned version give the outputs that stand in for a missing reference."""

from collections.abc import Sequence
from dataclasses import replace

from kernreg.errors import InstallError, KernregError
from kernreg.measure.batches import sample_all
from kernreg.measure.conditions import code_of
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.sampler import Sampler, Side, Versions
from kernreg.measure.shape import Shape
from kernreg.measure.suites import Suites
from kernreg.model.measurement import Params
from kernreg.model.specs import WHOLE_SCRIPT
from kernreg.system.files import digest
from kernreg.worker.messages import BaselineOutputs

# An output is kept only if a second process gives it too.
_PROCESSES = 2
# The version of what a file of kept outputs holds.
_LAYOUT = 3


class Baseline:
    def __init__(self, suites: Suites) -> None:
        self._suites = suites
        self._tried: set[tuple[str, Params]] = set()
        """What this command has run there."""

    def sample(self, sampler: Sampler, sides: Sequence[Side]) -> list[Versions]:
        """Where the library has a baseline, what has no reference is checked against that."""
        pinned, shapes = self._suites.library.at_baseline, _without_reference(sides[0][1])
        if not (pinned and shapes):
            return sample_all(sampler, sides)
        library, revision = pinned
        try:
            installed = self._suites.installed(revision, library)
        except InstallError as error:
            raise KernregError(
                f"{error}\nOutputs are checked against it. Mend that, or change [baseline] in "
                f"{library.settings_file}."
            ) from None
        assert library.baseline
        assert installed.suite.references
        key = digest(_LAYOUT, installed.installation.path, code_of(library), library.env)
        folder = installed.suite.references / key
        outputs = BaselineOutputs(folder, revision.label, library.baseline.tolerance)
        self._keep(installed.against(outputs), shapes, sampler)
        return sample_all(sampler, [(each.against(outputs), own) for each, own in sides])

    def _keep(self, installed: InstalledSuite, shapes: Sequence[Shape], sampler: Sampler) -> None:
        """A shape that is skipped or fails there keeps nothing, and so stays unchecked."""
        shapes = [shape for shape in shapes if (shape.spec.name, shape.params) not in self._tried]
        self._tried |= {(shape.spec.name, shape.params) for shape in shapes}
        outputs = installed.suite.baseline
        assert outputs
        specs = {
            s.spec.name: replace(s.spec, processes=_PROCESSES, compile_ahead=False) for s in shapes
        }
        own = [
            Shape(specs[shape.spec.name], shape.params, [shape.spec.wall_metric])
            for shape in shapes
            if not installed.outputs_of(shape.spec.name)
            .file(shape.spec.name, shape.params)
            .exists()
        ]
        if own:
            sampler.progress(f"keeping the outputs of {outputs.version}")
            keeping = installed.against(replace(outputs, keeping=True))
            sampler = replace(sampler, quick=False, on_finish=None)
            sample_all(sampler, [(keeping, own)])


def _without_reference(shapes: Sequence[Shape]) -> list[Shape]:
    unchecked = (s for s in shapes if s.spec.times_a_call and not s.spec.has_reference)
    return [
        shape
        for shape in unchecked
        if shape.params not in (*shape.spec.exit_status_shapes, WHOLE_SCRIPT)
    ]
