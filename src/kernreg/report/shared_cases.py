"""Which cases of a library two versions both have results of, and what that leaves unknown."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from kernreg.model.caveats import Caveats
from kernreg.model.measurement import Case, Outcome
from kernreg.model.revision import Revision
from kernreg.model.timeline import Timeline
from kernreg.report.coverage import listed_shapes, retired, shape_in, unmeasured
from kernreg.text import counted, some
from kernreg.verdict.acknowledgements import Acknowledged
from kernreg.verdict.changes import Change
from kernreg.verdict.findings import verdicts_between


class SharedCases:
    def __init__(
        self,
        timelines: Sequence[Timeline],
        base: Revision,
        head: Revision,
        wanted: Callable[[Case], bool],
    ) -> None:
        self.timelines, self._base, self._head, self._wanted = timelines, base, head, wanted
        self.shared: dict[Timeline, list[Case]] = {}
        """The cases that both versions have a result of, for each series that has any."""
        self._new: set[Case] = set()
        self._one_sided: dict[Case, Revision] = {}
        for timeline in timelines:
            then, now = timeline.points_at(base), timeline.points_at(head)
            if cases := [case for case in now if case in then]:
                self.shared[timeline] = cases
            self._new.update(
                case
                for case in cases
                if then[case].outcome is Outcome.SKIPPED and now[case].samples
            )
            for case, point in (then | now).items():
                if point.outcome is not Outcome.SKIPPED and not timeline.is_retired(case):
                    self._one_sided[case] = point.revision
        self._cases = {case for cases in self.shared.values() for case in cases}
        for case in self._cases:
            self._one_sided.pop(case, None)

    @property
    def extent(self) -> str:
        """For example, "2 of 40 shapes of vllm". It is empty if all were compared."""
        if not self.shared:
            return ""
        timeline = next(iter(self.shared))
        listed = set(listed_shapes(timeline, self._wanted))
        compared = len(listed & {shape_in(timeline, case) for case in self._cases})
        whole = f"{counted(len(listed), 'shape')} of {timeline.project}"
        return f"{compared} of {whole}" if compared < len(listed) else ""

    def verdicts(
        self, acknowledged: Mapping[Timeline, Acknowledged]
    ) -> dict[Timeline, list[Change]]:
        """A series that has only the later version counts if a case is broken there."""
        judged = {}
        for timeline in self.timelines:
            changes = verdicts_between(timeline, self._base, self._head)
            if timeline in self.shared or any(change.is_held_against for change in changes):
                judged[timeline] = list(map(acknowledged[timeline].noted, changes))
        return judged

    def one_sided(self) -> Iterator[str]:
        """Yield a sentence on the cases that ran on one version and were not tried on the other."""
        for revision in (self._base, self._head):
            if lone := [case for case, at in self._one_sided.items() if at == revision]:
                names = some(dict.fromkeys(case.workload for case in lone))
                yield f"Only {revision} has results of {counted(len(lone), 'case')} of {names}."

    def caveats(self, remedy: str, *, every_shape: bool) -> Caveats:
        caveats = Caveats(pending=[f"{said} {remedy}" for said in self.one_sided()])
        if self._new:
            new = counted(len(self._new), "case")
            caveats.notes.append(f"New in {self._head}, and so with no verdict: {new}.")
        for timeline, cases in self.shared.items():
            caveats.notes += filter(None, [retired(timeline, cases)])
        for timeline in list(self.shared)[:1]:
            if names := unmeasured(timeline, [*self._cases, *self._one_sided], self._wanted):
                said = f"Not measured on either version of {timeline.project}: {names}. {remedy}"
                (caveats.pending if every_shape else caveats.notes).append(said)
        return caveats
