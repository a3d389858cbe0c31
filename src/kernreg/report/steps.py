"""An engine's step in words: its tokens per second, and the kernels that moved it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from kernreg.model.kernels import family_of
from kernreg.model.measurement import STEP_TIME, Case, Checked, StepFacts
from kernreg.model.specs import WHOLE_SCRIPT
from kernreg.model.timeline import Timeline
from kernreg.report import kernels
from kernreg.report.units import duration, factor, shown, signed_duration, token_rate
from kernreg.text import counted, printable, some
from kernreg.verdict.attribution import Attribution, Group, total
from kernreg.verdict.changes import Change, Verdict
from kernreg.verdict.shifts import step_facts
from kernreg.verdict.traces import KernelVerdict, attribution_of

SLOWER_KERNELS = "Slower kernels within a step or a script, which do not decide the exit status:"
_OFF_DEVICE = "time off the device"
# Besides the largest part of a change, a step's sentence names those with this share of it.
_LARGE_PART = 0.25
_MOST_KERNELS = 3


def step_lines(timeline: Timeline, changes: Iterable[Change]) -> list[str]:
    """Return a line for each shape of a step among these changes, the largest decode batch first.

    A line gives the wall time of the step, or the device time if only that is among the changes.
    """
    steps = [c for c in changes if timeline.is_step(c.case) and c.case.is_call_time]
    steps.sort(key=lambda change: change.case.metric == STEP_TIME)
    shapes = {(change.case.workload, change.case.params): change for change in steps}

    def rank(change: Change) -> tuple[int, Case]:
        batch = timeline.params_of(change.case).get("batch", "")
        return -int(batch) if batch.isdecimal() else 0, change.case

    ordered = sorted(shapes.values(), key=rank)
    return [printable(f"{shape_name(timeline, c.case)}: {_outcome(c)}") for c in ordered]


def shape_name(timeline: Timeline, case: Case) -> str:
    """Return, for example, "llama-3.1-8b, 32 requests". A context is named if there are several."""
    params, definition = timeline.params_of(case), timeline.definitions[case.benchmark]
    values = dict(zip(definition.param_names, definition.params, strict=False))
    words = []
    for name, value in params.items():
        if name == "model":
            words.append(shown(value))
        elif name == "batch" and value.isdecimal():
            words.append(counted(int(value), "request"))
        elif name == "tokens" and value.isdecimal():
            words.append(f"a prefill of {counted(int(value), 'token')}")
        elif case.params == WHOLE_SCRIPT:
            words.append(case.workload)
        elif value != "{}" and (name != "context" or values.get(name) != (value,)):
            words.append(f"{name} {shown(value)}")
    return ", ".join(words) or case.workload


def left_out(facts: StepFacts) -> str:
    """Say which layers or which communication the step left out, if it left out any."""
    said = []
    if facts.layers < facts.model_layers:
        said.append(f"Only {facts.layers} of its {facts.model_layers} layers ran.")
    if facts.gpus > 1:
        said.append(f"This is one GPU's share of {facts.gpus}, without communication.")
    return " ".join(said)


def throughputs(change: Change) -> tuple[float, float] | None:
    """Return the tokens per second before and after, if this is a change of a step's wall time."""
    shift = change.shift
    if not (change.then and shift and shift.ratio and change.case.metric == STEP_TIME):
        return None
    then, now = step_facts(change.then, change.now)
    return (then.tokens / shift.before, now.tokens / shift.after) if then and now else None


def rates(change: Change) -> str:
    """Return, for example, "5,300 → 5,020 tokens/s". It is empty for anything but a step's time."""
    both = throughputs(change)
    return f"{' → '.join(map(token_rate, both))} tokens/s" if both else ""


def attribution_lines(whole: Attribution, name_of_whole: str) -> Iterator[str]:
    """Yield a line for each kind that has a part in the change, with its kernels."""
    for name, gain, group in _parts(whole):
        if whole.matters(gain):
            said = f"{capitalised(name)}: {signed_duration(gain)}, {percent(whole.share(gain))}"
            yield " ".join(
                [f"{said} of {name_of_whole}.", *(_kernels(whole, group) if group else ())]
            )


def slower_lines(timeline: Timeline, found: Iterable[KernelVerdict]) -> list[str]:
    """Return a line for each kernel, on the shape in which it has the largest share."""
    alike: dict[object, list[KernelVerdict]] = defaultdict(list)
    for slower in sorted(found, key=lambda slower: (bool(slower.fixed_in), -slower.share)):
        alike[slower.change.after, slower.fixed_in, group_names(slower.group)].append(slower)
    return [printable(_slower(timeline, *own)) for own in alike.values()]


def _outcome(change: Change) -> str:
    if not (change.then and (shift := change.shift) and shift.ratio):
        said = f"{change.verdict}. {change.now.reason or change.remedy}".rstrip()
        return "it runs again." if change.verdict is Verdict.BETTER else said
    doubt = {Verdict.SAME: ", the same within noise", Verdict.UNSURE: ", unsure"}
    if values := rates(change):
        moved = 1 / shift.ratio - 1
    else:
        where = "" if change.case.is_wall_time else " on the device"
        values = f"{duration(shift.before)} → {duration(shift.after)}{where}"
        moved = shift.ratio - 1
    sentences = [f"{values} ({percent(moved)}{doubt.get(shift.verdict, '')})."]
    if shift.verdict not in doubt and (whole := attribution_of(change)):
        sentences += (f"{capitalised(clause)}." for clause in accounts(whole))
    if facts := step_facts(change.then, change.now)[1]:
        sentences.append(left_out(facts))
    if change.now.checked is Checked.NO:
        sentences.append("The output is unchecked.")
    return " ".join(filter(None, sentences))


def accounts(whole: Attribution) -> Iterator[str]:
    """Yield a clause on the kinds that made the change, and one on any that works against it."""
    change, parts = whole.after - whole.before, _parts(whole)
    along = [(name, gain) for name, gain, _ in parts if gain * change > 0]
    large = along[:1] + [part for part in along[1:3] if part[1] / change >= _LARGE_PART]
    clauses = (
        f"{name} {'for' if at else 'accounts for'} {abs(whole.share(gain)):.1%}"
        for at, (name, gain) in enumerate(large)
    )
    if large:
        yield ", and ".join(clauses)
    for name, gain, _ in parts:
        if gain * change < 0 and -gain / change >= _LARGE_PART:
            yield f"{name} goes {abs(whole.share(gain)):.1%} the other way"
            return


def _parts(whole: Attribution) -> list[tuple[str, float, Group | None]]:
    parts = [(group.kind.value, group.gain, group) for group in whole.kinds]
    return sorted([*parts, (_OFF_DEVICE, whole.off_device, None)], key=lambda part: -abs(part[1]))


def _kernels(whole: Attribution, group: Group) -> Iterator[str]:
    changes = group.changes
    for change in [c for c in changes if all(c) and whole.matters(c.gain)][:_MOST_KERNELS]:
        yield kernels.in_words(change, family_of)
    vanished = [change.latest for change in changes if not change.after]
    new = [change.latest for change in changes if not change.before]
    for word, lone in (("Vanished", vanished), ("New", new)):
        if names := some(f"{family_of(k.name)} ({kernels.cost(k)})" for k in lone):
            yield f"{word}: {names}."


def _slower(timeline: Timeline, slower: KernelVerdict, *others: KernelVerdict) -> str:
    change, group = slower.change, slower.group
    before, after = total(group.before), total(group.after)
    old, new = group.changes[0]
    how = kernels.how(old, new) if old and new and len(group.families) == 1 else ""
    shapes = shape_name(timeline, change.case)
    shapes += f" (and {counted(len(others), 'more shape')})" if others else ""
    assert change.before
    states = [] if slower.shift.confirmed else ["Unconfirmed."]
    states += [f"Fixed in {slower.fixed_in.label}."] if slower.fixed_in else []
    return " ".join(
        [
            f"{group_names(group)}: {factor(after / before)} slower in {change.after.label} than "
            f"in {change.before.label}, for {shapes}; {duration(before)} → {duration(after)}, "
            f"{percent(slower.share)} of the device time{how}.",
            *states,
        ]
    )


def group_names(group: Group) -> str:
    sides = (sorted(side, key=lambda k: -k.seconds) for side in (group.before, group.after))
    old, new = (dict.fromkeys(family_of(kernel.name) for kernel in side) for side in sides)
    return some(new, 2) if old == new else f"{some(new, 2)}, in place of {some(old, 2)}"


def percent(share: float) -> str:
    return f"{share:+z.1%}".replace("-", "−")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
