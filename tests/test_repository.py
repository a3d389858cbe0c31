"""Names, lists and files of real git repositories. Nothing here is measured."""

import os
import subprocess
import sys
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernreg.addresses import home_page
from kernreg.config.library import Library
from kernreg.config.scaffold import built_in_names
from kernreg.environment.installs import Environments
from kernreg.environment.trees import Trees
from kernreg.errors import InstallError, KernregError
from kernreg.history.commits import read_commits, spliced, write_commits
from kernreg.history.repository import Repository
from kernreg.model.record import Record
from kernreg.model.revision import Kind, Revision
from kernreg.results.store import Store
from repos import Repo
from stored import DEVICE
from support import EPOCH, ROOT, SERIES, ok

COPY = '[source.copy]\n"src/toy" = "toy"\n"vendor/dep/include" = "toy/include"\n'


@pytest.fixture
def repo(tmp_path):
    repo = Repo.create(tmp_path / "repo")
    for number in range(5):
        repo.commit(f"Change {number}", {"src/toy/__init__.py": f"number = {number}"})
    return repo


@pytest.fixture
def opened(tmp_path):
    def open_(location, settings=COPY):
        (tmp_path / "toy").mkdir(exist_ok=True)
        (tmp_path / "toy/library.toml").write_text(f"format = 1\n{settings}")
        library = Library.load(tmp_path / "toy").commits(str(location))
        return library, Repository(library, tmp_path / "cache")

    return open_


@pytest.fixture(scope="module")
def environments(tmp_path_factory):
    return Environments(tmp_path_factory.mktemp("cache"), lambda *_: None)


def hashes(commits):
    return [each.commit for each in commits]


@pytest.mark.parametrize(
    ("spec", "numbers"),
    [
        ("HEAD~2..HEAD", [3, 4]),
        ("head~99..", [0, 1, 2, 3, 4]),
        ("v1", [1]),
        ("v1^!", [1]),
        ("main~4^!", [0]),
        ("HEAD,v1^..v1 HEAD~", [1, 3, 4]),
    ],
)
def test_ranges(repo, opened, spec, numbers):
    repo.git("tag", "--annotate", "--message", "One", "v1", repo.hashes[1])
    assert hashes(opened(repo.root)[1].select(spec)) == [repo.hashes[n] for n in numbers]


@pytest.mark.parametrize("spec", ["nope", "nope~2..HEAD", "--all", "^HEAD", "HEAD~9", "HEAD:src"])
def test_a_name_that_is_no_commit_is_refused(repo, opened, spec):
    with pytest.raises(KernregError, match="has no commit"):
        opened(repo.root)[1].select(spec)


def test_a_merge_is_one_commit_and_its_branch_can_be_searched(repo, opened):
    repo.git("checkout", "-b", "side", "HEAD~2")
    side = [repo.commit("Side", {"side": text}) for text in "ab"]
    repo.git("checkout", "main")
    repo.git("merge", "--no-edit", "side")
    _, repository = opened(repo.root)
    merge, at = repository.resolve("HEAD"), repository.resolve
    assert hashes(repository.select("HEAD~2..HEAD")) == [repo.hashes[4], merge.commit]
    assert hashes(repository.parents(merge)) == [repo.hashes[4], side[1]]
    assert hashes(repository.between(at(side[0]), merge)) == [*repo.hashes[3:5], merge.commit]


def test_a_mirror_follows_its_source_and_fetches_a_pull_request(repo, opened):
    _, mirror = opened(repo.root.as_uri())
    repo.git("commit", "--amend", "--message", "Reworded \x1b[31m")
    request = repo.git("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Proposed")
    repo.git("update-ref", "refs/pull/7/head", request)
    remarks = []
    mirror.fetch(remarks.append)
    assert mirror.resolve("HEAD").subject == "Reworded  [31m"
    assert mirror.resolve("pull/7/head").commit == request
    repo.root.rename(repo.root.with_name("gone"))
    mirror.fetch(remarks.append)
    assert ["may be behind" in each for each in remarks] == [True]


def follow(store, repository):
    store.branch.extend(store.branch.seen_in(repository))


def test_a_login_is_neither_shown_nor_kept(repo, opened, tmp_path, monkeypatch):
    address = "https://me:secret@example.invalid/toy.git"
    rewriting = {"COUNT": "1", "KEY_0": f"url.{repo.root.as_uri()}.insteadOf", "VALUE_0": address}
    for name, value in rewriting.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    _, mirror = opened(address)
    mirror.fetch(pytest.fail)
    follow(Store(tmp_path / "cache/results"), mirror)
    assert mirror.resolve("HEAD").link.startswith("https://example.invalid/toy/commit/")
    files = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    assert b"secret" not in b"".join([str(mirror).encode(), *(f.read_bytes() for f in files)])


def test_only_a_clone_that_reaches_the_stored_commits_extends_their_list(repo, opened, tmp_path):
    store = Store(tmp_path / "results")
    _, whole = opened(repo.root)
    follow(store, whole)
    store.add(Record(whole.resolve("HEAD"), SERIES, {DEVICE: ok(1.0)}))
    other = Repo.create(tmp_path / "other")
    other.commit("Unrelated")
    with pytest.raises(KernregError, match="shares no commit"):
        follow(store, opened(other.root)[1])
    repo.commit("Five")
    _, shallow = opened(repo.clone(tmp_path / "one", "--depth=1").root)
    with pytest.raises(KernregError, match="git fetch --unshallow"):
        follow(store, shallow)
    with pytest.raises(KernregError, match="git fetch --unshallow"):
        shallow.select("HEAD~3..HEAD")
    follow(store, opened(repo.clone(tmp_path / "two", "--depth=2").root)[1])
    assert hashes(store.branch.commits()) == repo.hashes


def test_the_tracked_branch_is_the_default_whatever_is_checked_out(repo, opened, tmp_path):
    repo.git("branch", "--move", "dev")
    clone = repo.clone(tmp_path / "clone")
    clone.git("checkout", "-b", "main")
    assert opened(clone.root)[1].branch == "dev"
    repo.commit("Five")
    clone.git("fetch")
    assert opened(clone.root / "src")[1].branch == "origin/dev"
    with pytest.raises(KernregError, match="has no branch 'stable'"):
        _ = opened(clone.root, '[repo]\nbranch = "stable"')[1].branch


@pytest.mark.parametrize(
    ("address", "page"),
    [
        ("https://token@github.com/a/b.git/", "https://github.com/a/b"),
        ("git@github.com:a/b.git", "https://github.com/a/b"),
        ("ssh://git@example.org:22/group/a/b", "https://example.org/group/a/b"),
        ("/home/me/b", ""),
        ("file:///home/me/b", ""),
        ("https://example.org/{version}", ""),
    ],
)
def test_home_pages(address, page):
    assert home_page(address) == page


def line(numbers):
    return [Revision("toy", Kind.COMMIT, f"{n:040x}", EPOCH + timedelta(n), "") for n in numbers]


@given(st.lists(st.integers(0, 30), min_size=4, max_size=4))
def test_two_overlapping_views_of_a_branch_add_up(ends):
    (a, b), (c, d) = sorted(ends[:2]), sorted(ends[2:])
    whole = range(min(a, c), max(b, d) + 1) if c <= b and a <= d else range(c, d + 1)
    assert spliced(line(range(a, b + 1)), line(range(c, d + 1))) == line(whole)


def test_a_rewritten_branch_loses_its_old_end():
    assert spliced(line([1, 2, 3]), line([1, 2, 9])) == line([1, 2, 9])


@given(st.text(st.characters(categories="LNPS"), max_size=20))
def test_any_subject_survives_the_list(tmp_path_factory, subject):
    path = tmp_path_factory.getbasetemp() / "commits.txt"
    write_commits(
        path,
        [Revision("toy", Kind.COMMIT, "a" * 64, EPOCH, f"{subject}  # x", "https://a.invalid/b")],
    )
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    (commit,) = read_commits(path, "toy")
    assert (commit.subject, commit.date) == (f"{subject}  # x".strip(), EPOCH)
    assert commit.home == "https://a.invalid/b"


def test_builds_and_compiled_code_go_by_content(repo, opened, environments):
    repo.commit("Reword", {"README": "words"})
    library, repository = opened(repo.root)

    def places(name):
        commit = repository.resolve(name)
        installed = environments.install(library, commit)
        return {installed.site, environments.jit_cache(installed)}

    assert places("HEAD") == places("HEAD~1") == places("WORKTREE")
    assert not places("HEAD") & places("HEAD~2")


def test_a_build_depends_on_all_that_its_script_could_read(repo, opened, environments, tmp_path):
    (tmp_path / "toy/patches").mkdir(parents=True)
    (tmp_path / "toy/build.py").touch()
    sites = set()
    for text in ("one", "two"):
        (tmp_path / "toy/patches/a").write_text(text)
        library, repository = opened(repo.root, '[source]\nscript = "build.py"')
        sites.add(environments.install(library, repository.resolve("HEAD")).site)
    assert len(sites) == 2


def test_a_package_that_a_commit_lacks_is_not_taken_from_the_host(repo, opened, environments):
    library, repository = opened(repo.root, COPY + '"src/packaging" = "packaging"')
    site = environments.install(library, repository.resolve("HEAD")).site
    command = [sys.executable, "-c", "import packaging"]
    said = subprocess.run(command, cwd=site, capture_output=True, text=True).stderr
    assert "the source has no src/packaging" in said
    library, repository = opened(repo.root, '[source.copy]\n"toy" = "toy"')
    with pytest.raises(InstallError, match=r"Cannot build toy-commits \w{8}: it has no toy$"):
        environments.install(library, repository.resolve("HEAD"))


def files_of(library, commit, folder):
    trees = Trees(folder.with_name("cache"))
    trees.blobs.write(trees.of(library, commit).files, folder, linked=True)
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
def test_a_commits_files_are_as_git_has_them(opened, tmp_path, hashing):
    repo = Repo.create(tmp_path / "repo", f"--object-format={hashing}")
    odd = os.fsdecode(b"src/toy/caf\xe9 \n[1].py")
    repo.write({odd: "odd", "src/toy/run": "", ".gitattributes": "* export-ignore", "src/toys": ""})
    (repo.root / "src/toy/run").chmod(0o755)
    (repo.root / "src/toy/link").symlink_to(odd.rpartition("/")[2])
    (repo.root / "src/toy/shared").symlink_to("../../shared")
    (repo.root / "src/toy/loop").symlink_to("..")
    repo.commit("All kinds", {"shared/a.py": "shared"})
    library, repository = opened(repo.root)
    files = files_of(library, repository.resolve("HEAD"), tmp_path / "out")
    linked = {"src/toy/link": "odd", "src/toy/shared/a.py": "shared"}
    assert files == {odd: "odd", "src/toy/run": "", **linked}
    assert os.access(tmp_path / "out/src/toy/run", os.X_OK)


def test_submodules_come_at_their_pinned_commit_or_as_they_are_on_disk(repo, opened, tmp_path):
    dep, header = Repo.create(tmp_path / "dep"), "vendor/dep/include/dep.h"
    dep.commit("One", {"include/dep.h": "pinned", "docs": ""})
    repo.git("submodule", "add", "../dep", "vendor/dep")
    repo.git("submodule", "add", dep.root, "other")
    repo.git("config", "--file", ".gitmodules", "submodule.other.url", tmp_path / "unreachable")
    repo.commit("Vendor it")
    dep.commit("Two", {"include/dep.h": "later"})
    repo.write({header: "edited", ".gitignore": "*.so", "src/toy/old.so": ""})
    (repo.root / "src/toy/__init__.py").unlink()

    def taken(location, name, folder):
        library, repository = opened(location)
        return files_of(library, repository.resolve(name), tmp_path / folder)

    committed = {header: "pinned", "src/toy/__init__.py": "number = 4"}
    assert taken(repo.root, "WORKTREE", "a") == {header: "edited"}
    assert taken(repo.root, "HEAD", "b") == committed
    assert taken(repo.root.as_uri(), "HEAD", "c") == committed
    assert taken(repo.clone(tmp_path / "bare of them").root, "WORKTREE", "d") == committed
    repo.git("config", "--file", ".gitmodules", "submodule.vendor/dep.url", "../gone")
    repo.commit("Lose it")
    with pytest.raises(InstallError, match="submodule vendor/dep cannot be fetched"):
        taken(repo.root.as_uri() + "/", "HEAD", "e")


def test_a_project_is_followed_to_another_folder(repo, opened, tmp_path):
    settings = '[repo]\nsubfolders = ["moved", "src"]\n[source.copy]\ntoy = "toy"'
    repo.git("mv", "src", "moved")
    repo.commit("Move")
    library, repository = opened(repo.root, settings)
    trees = Trees(tmp_path / "cache")
    keys = {trees.of(library, repository.resolve(n)).key for n in ("HEAD^", "HEAD", "WORKTREE")}
    assert len(keys) == 1


@pytest.mark.parametrize("name", built_in_names())
def test_each_library_knows_its_repository_and_its_cheapest_build(name):
    library = Library.load(ROOT / "benchmarks" / name).commits()
    assert home_page(library.location).startswith("https://github.com/")
    assert library.build == ("full" if name in ("nunchaku", "torch", "triton") else "source")
