"""Having a pinned version give the outputs that stand in for a missing reference."""

from collections.abc import Sequence
from dataclasses import replace

from kernreg.measure.batches import sample_all
from kernreg.measure.installed import InstalledSuite
from kernreg.measure.sampler import Sampler
from kernreg.measure.shape import Shape
from kernreg.model.measurement import Params

# An output is kept only if a second process gives it too.
_PROCESSES = 2


class Baseline:
    def __init__(self) -> None:
        self._tried: set[tuple[str, Params]] = set()
        """What this command has run there."""

    @staticmethod
    def concerns(shapes: Sequence[Shape]) -> list[Shape]:
        unchecked = (s for s in shapes if s.spec.times_a_call and not s.spec.has_reference)
        return [shape for shape in unchecked if shape.params not in shape.spec.whole]

    def keep(self, installed: InstalledSuite, shapes: Sequence[Shape], sampler: Sampler) -> None:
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
