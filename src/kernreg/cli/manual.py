"""What `--help` says about kernreg and each command. parser.py describes the options.

A command's first paragraph is its line in `kernreg --help`. Indented paragraphs are not rewrapped.
"""

OVERVIEW = """\
Find the release or commit that made a GPU kernel slower or wrong.

Run the commands anywhere inside a workspace, which is a folder with benchmarks/ in it. `kernreg
init` makes one. `kernreg COMMAND --help` describes a command and its options.

A library's history is its final releases in version order, less the yanked ones. --repo, or a name
such as vllm-commits, selects its commits instead.

The exit status is 0 if the command did its job and found nothing amiss, 1 if it found something
amiss, and 2 if it could not do its job or cannot trust its data."""

VARIABLES = """\
  KERNREG_PYTHON          the Python whose torch is used (default: kernreg's
                          own, then each python3 on PATH)
  KERNREG_TORCH           what to install if no Python has torch
                          (default: torch==2.13.0)
  KERNREG_BUILD           the default of --build; stock asv reads it too
  KERNREG_CACHE           where environments, mirrors and compiled kernels are
                          kept (default: .kernreg/ in the workspace, or else
                          ~/.cache/kernreg)
  KERNREG_FLUSH_MIB       the MiB that are read to flush the GPU's caches, if
                          `kernreg doctor` finds the default too small
  KERNREG_IMPORT_TIMEOUT  the seconds that importing one module of workloads
                          may take (default: 60)
  KERNREG_MACHINE_CODE    0 records no machine code, and counts no launches or
                          synchronisations
  KERNREG_SITE_URL        where the site is hosted, so that its feed and its 404
                          page can have absolute links
  KERNREG_TIMER           `events` forces the fallback timer; `trace` forbids it
  COLUMNS                 the width that reports are wrapped to, in a pipe too
  CUDA_VISIBLE_DEVICES    the GPU, numbered as in nvidia-smi; empty for none
  ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES
                          the same for an AMD GPU
  NPM_CONFIG_REGISTRY     where the scripts of asv's own site are fetched from
  NPM_CONFIG_OFFLINE      `true` does not fetch those scripts
  PIP_*                   passed to pip, which also reads its usual files"""

_RANGES = """\
A range has one of these forms. For commits, any name that git knows can stand for a version.

  HEAD                 the highest version
  0.5.13               that release alone; so are v0.5.13 and 0.5.13^!
  HEAD~10..HEAD        the last ten, or all if there are fewer
  0.5.12..0.5.16       the releases after 0.5.12, up to 0.5.16
  0.5.12^..            0.5.12 and all after it
  0.5.10,0.5.20..HEAD  the union of the two"""

_PROGRAM = """\
End the command with `-- COMMAND...` to measure that program in place of the workloads. Its kernels
are traced, its output is not checked, and nothing is stored."""

COMMANDS = {
    "run": f"""\
Measure what is not measured yet, print what changed, and publish.

A stored case is measured again only with --force, after its workload's `version` has changed, or if
its result is provisional. Provisional results are those of `asv run --quick`, failures that are the
workload's or the machine's fault, and failures in the build, the import, `setup` or a JIT compiler.
An interrupted run loses only the shapes that it was measuring.

The run then confirms each suspected change that ends at one of its releases, by measuring both
versions side by side, even if the older one lies outside the range. It prints the findings and the
median times, and publishes the pages that have changed.

A wrong output, a failure of the library or a broken budget is a result, so the exit status stays 0.
It is 2 if nothing that was asked for can run here, if every case of a release fails, if a failure
is the workload's or the machine's fault, or if a file cannot be read.

{_RANGES}
  NEW                  the newest release that every workload has reached on
                       this machine, and all after it; if nothing has run,
                       the same as giving no range

  Example: kernreg run sglang HEAD~10..HEAD -b decode_attention""",
    "confirm": """\
Measure each suspected or unconfirmed change again, side by side.

Use it after stock `asv run`, after `kernreg run --no-confirm`, or on results that an earlier
kernreg stored. It takes only this machine's results. A change stays unconfirmed if one of its two
versions no longer installs. The command then reports as `kernreg regressions` does, with the same
exit status, and publishes.

  Example: kernreg confirm sglang""",
    "compare": f"""\
Give a verdict on each case between two versions or commits.

It judges from stored results, or with --measure runs both versions in turns. If dependencies differ
too, --measure also finds out whether they or the library caused a change. Results of different
machines, timers, builds, stacks or versions of a workload are never compared. New runs are stored
if both sides belong to the library's history and neither has --base-with or --head-with.

{_PROGRAM}

The exit status is 1 if a case is worse, wrong or lost, or fails by the library's fault. Otherwise
it is 2 if something is not known, as when only one version has a result.

  Example: kernreg compare sglang 0.5.16 0.5.17 --measure""",
    "upgrade": f"""\
Say what gets worse from one set of requirements to another.

It compares each library of the workspace that both sides install, torch and triton among them. If
both sides have an engine (vllm or sglang), the engine's tokens per second decide.

{_PROGRAM} That needs no workspace.

The exit status is 1 if something is worse. Otherwise it is 2 if something is not known, or if none
of the packages that change is tracked.

  Example: kernreg upgrade vllm==0.23.0 vllm==0.24.0 --model llama-3.1-8b""",
    "regressions": """\
Find every change in a stored history, and say why it happened.

It needs no GPU. The exit status is 1 if a regression is open, which means that it is not fixed,
retired or acknowledged. It is 2 if a file cannot be read or something is not known.

  Example: kernreg regressions vllm""",
    "explain": """\
Write one change up for upstream, with a script that reproduces it.

It takes the most serious change between the two versions that is not unsure. It writes an issue as
report.md, a script as reproduce.py, and any change in the kernels' source as source.diff. It sends
nothing anywhere, and replaces no file that you have edited. It judges from stored results, and
measures what they lack. The exit status is that of `kernreg compare`.

  Example: kernreg explain sglang 0.5.16 0.5.17""",
    "diff": """\
Compare the machine code of two versions or wheels, with no GPU.

A wheel with compiled kernels is only read; add `-b .` to compile its workloads too. For any other
release, and for a commit, the kernels that the workloads would launch are compiled and never run.
A diff says what is worth measuring, and never what is slower. Two wheel files need no workspace.

As with diff(1), the exit status is 0 for no difference, 1 for some, and 2 for trouble.

  Example: kernreg diff vllm 0.23.0 0.24.0
           kernreg diff old.whl new.whl --gpu sm100""",
    "bisect": f"""\
Find the first commit or release that is slower, wrong or broken.

It compares the two ends side by side, and follows the clearest case of the most serious finding. A
commit is skipped if it does not build, breaks in another way, or stays in doubt. After an
interruption, the same command resumes.

{_PROGRAM}

The exit status is 0 if nothing is surely worse at the bad end, 1 if the first bad one is named, and
2 if several candidates remain or the search could not run.

  Example: kernreg bisect vllm v0.34.0 main --repo ~/src/vllm -b awq""",
    "show": """\
Show the stored results of one release or commit in full.

It needs no GPU. Each workload gets a table of its times, bandwidth and error, and one that compares
it with its baseline or describes its output. A call is bound by the host if launching it takes
longer than running it. Two outputs `agree` if both passed the check against their common reference,
and are `bit-equal` if both equal it exactly. Each failure is printed with its traceback.

The exit status is 1 if a case is wrong, failed or over its budget, and 2 if a failure is not the
library's fault.

  Example: kernreg show sglang 0.5.17 -b verify_attention""",
    "list": """\
List the workloads, and say why any of them cannot run here.

It also lists the machines that have results. With --model it shows how the model is read, and which
workloads apply to it.

  Example: kernreg list sglang --model llama-3.1-8b""",
    "doctor": """\
Say whether this machine is fit to measure.

It needs no workspace, and installs nothing from an index. It marks each of these problems with `!`
and gives the remedy. The exit status is 1 if there is any.

  - No Python has torch 2.5 or later, or torch can use no GPU.
  - The GPU has other processes, throttles, or admits only one process.
  - The host's load is above its number of cores.
  - CUDA_LAUNCH_BLOCKING, TRITON_DEBUG or TRITON_INTERPRET is set.
  - Kernels cannot be traced.
  - A copy of 512 MiB reaches under 60% of the memory's rated bandwidth.
  - Five processes differ by over 1% in device time or 25% in host time.
  - The timer and the host's clock differ by over 10% (not tried on Hopper).
  - The flush of the L2 cache slows a small kernel by under 2%, or a larger
    flush slows it by a further 10% (not tried on Hopper).

  Example: CUDA_VISIBLE_DEVICES=1 kernreg doctor""",
    "init": """\
Make a workspace, for this repository's library or for the built-in ones.

At the top of a repository with a Python package, it writes benchmarks/NAME/ with a Triton example,
and tracks that repository's commits. In a clone of a built-in library, it copies that library's
workloads and tracks the clone's commits. Anywhere else, it copies all built-in libraries.

  Example: kernreg init --github""",
    "refresh": """\
Add new releases to the release lists, from pip's indexes and folders.

No other command fetches a release list.

  Example: kernreg refresh vllm""",
    "publish": """\
Build the site in html/ from results/.

It needs no GPU, torch or tracked library.

  Example: kernreg publish --config ~/src/numpy/benchmarks/asv.conf.json""",
    "preview": """\
Serve the site on this machine's loopback address.

It builds the site first if there is none.

  Example: kernreg preview --port 8000""",
    "clean": """\
Delete the cached environments, builds, mirrors and compiled kernels.

It touches nothing outside the folder made-by-kernreg/ of the cache, and says how much it freed. The
next run makes again what it needs. The scripts of asv's site stay, since an offline machine could
not fetch them again, and so does an unfinished bisection. A run that is using the cache stops, and
does not store what it measured after the deletion.

  Example: KERNREG_CACHE=/scratch/kernreg kernreg clean""",
    "bundle": f"""\
Pack what a GPU host with no network needs.

A bundle holds kernreg, asv, the chosen releases, what their import needs, and the library's
workloads and results. The host needs a Python with torch, and also triton, torchvision or nvcc if
the library uses them. There, `python3 run.py` measures and writes results.zip for `kernreg merge`.
A bundle cannot run an engine. For LIBRARY-commits, copy a clone of the repository too.

{_RANGES}

  Example: kernreg bundle sglang HEAD~10..HEAD --python 3.12 --part-size 50MB""",
    "export": """\
Write this workspace's results to one file, for `kernreg merge`.

  Example: kernreg export results.zip""",
    "merge": """\
Add the results of a bundle or an export to this workspace.

No stored run is erased. Cases of another `version` of a workload are kept, but not judged. A file
is refused whole if it is damaged, or names a library that this workspace lacks.

  Example: kernreg merge results.zip""",
}
