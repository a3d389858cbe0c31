import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernreg.errors import KernregError
from kernreg.history.ranges import History
from kernreg.history.releases import read_releases, write_releases
from support import release

HISTORY = History(
    "toy",
    [*map(release, ["0.9", "0.10", "0.10.post1"]), release("0.11", yanked=True), release("1.0")],
)


@pytest.mark.parametrize(
    ("spec", "versions"),
    [
        ("HEAD", "1.0"),
        ("head~2..HEAD", "0.10.post1 1.0"),
        ("HEAD~10..HEAD", "0.9 0.10 0.10.post1 1.0"),
        ("0.9..0.10", "0.10"),
        ("0.10^..", "0.10 0.10.post1 1.0"),
        ("v0.10.0^!", "0.10"),
        ("HEAD^^, 1.0 0.10", "0.10 1.0"),
        ("0.11", "0.11"),
        (release("0.10").commit[:8] + "~", "0.9"),
    ],
)
def test_ranges(spec, versions):
    assert [str(each.version) for each in HISTORY.select(spec)] == versions.split()


@given(st.lists(st.sampled_from(["HEAD", "0.10", "~", "^", "..", ".", "!", "7", "9" * 5000, " "])))
def test_any_range_gives_ordered_releases_or_a_message(pieces):
    try:
        chosen = HISTORY.select("".join(pieces))
    except KernregError:
        return
    assert chosen == [each for each in HISTORY.by_commit.values() if each in chosen] != []


def test_a_releases_hash_never_changes():
    # Stored results are filed under it.
    assert release("1.0").commit.startswith("3b3616be")


@given(st.dictionaries(st.from_regex(r"[1-9]\.[1-9](\.post[1-3])?", fullmatch=True), st.booleans()))
def test_a_written_list_reads_back(tmp_path_factory, yanked):
    path = tmp_path_factory.getbasetemp() / "releases.txt"
    releases = [release(version, yanked=flag) for version, flag in yanked.items()]
    write_releases(path, releases)
    assert read_releases(path, "toy") == sorted(releases, key=lambda each: each.version)


def test_a_list_saved_by_hand_reads_like_a_clean_one(tmp_path):
    path = tmp_path / "releases.txt"
    text = "\ufeffFormat 1\r\n\r\n V1.0\t2026-01-01 Yanked # oops\r\n0.9 2026-01-01t01:00+01:00\r\n"
    path.write_bytes(text.encode())
    assert read_releases(path, "toy") == [release("0.9"), release("1.0", yanked=True)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n1.0", "line 2: expected a version and a date"),
        ("1.0 01/02/2026", "line 1: expected"),
        ("1.0 2026-01-01\n1.0.0 2026-01-02", "line 2: 1.0.0 is listed twice"),
        ("format 2", "needs a newer kernreg"),
    ],
)
def test_a_mistake_in_a_list_is_named(tmp_path, text, message):
    (tmp_path / "releases.txt").write_text(text)
    with pytest.raises(KernregError, match=message):
        read_releases(tmp_path / "releases.txt", "toy")


def test_refresh_lists_final_releases_and_moves_none(toy, index):
    path = toy.root / "benchmarks/toy/releases.txt"
    before = read_releases(path, "toy")
    for name, day, yanked in [
        ("toy-1.0-py3-none-any.whl", 20, "broken"),
        ("toy-1.0.1.tar.gz", 12, False),
        ("toy-1.0.1-py3-none-any.whl", 11, False),
        ("toy-1.4-py3-none-any.whl", 9, True),
        ("toy-1.5rc1-py3-none-any.whl", 9, False),
        ("toy-1.5.dev1-py3-none-any.whl", 9, False),
        ("toy-1.6.win32.exe", 9, False),
    ]:
        uploaded = f"2026-03-{day:02}T00:00:00.5Z"
        index["toy"].append({"filename": name, "upload-time": uploaded, "yanked": yanked})
    assert "1 of them new" in toy("kernreg", "refresh")
    history = History.read(path, "toy")
    assert [str(r.version) for r in history.revisions] == ["0.9", "1.0.1", "1.1", "1.2", "1.3"]
    assert history.resolve("1.0.1").date.day == 11
    assert all(history.by_commit[old.commit].date == old.date for old in before)


def test_a_release_without_a_date_gets_one_when_an_index_tells_it(toy, index):
    path = toy.root / "benchmarks/toy/releases.txt"
    index["toy"].append({"filename": "toy-2.0+cu130-py3-none-any.whl"})
    toy("kernreg", "refresh")
    assert path.read_text().split()[-2:] == ["2.0", "undated"]
    index["toy"][0]["upload-time"] = "2026-03-01T00:00:00Z"
    toy("kernreg", "refresh")
    assert read_releases(path, "toy")[-1].day == "2026-03-01"


def test_a_renamed_distribution_has_one_history(toy, index):
    folder = toy.root / "benchmarks/toy"
    (folder / "library.toml").write_text('format = 1\n[distribution_for]\n"<2" = "old-toy"')
    (folder / "releases.txt").unlink()
    index["old-toy"] = []
    for name, version in [("old-toy", "1.9"), ("old-toy", "3"), ("toy", "0.1"), ("toy", "2.0")]:
        file = {"filename": f"{name}-{version}.tar.gz", "upload-time": "2026-03-01T00:00:00Z"}
        index[name].append(file)
    toy("kernreg", "refresh")
    assert [str(r.version) for r in read_releases(folder / "releases.txt", "toy")] == ["1.9", "2.0"]
