import subprocess

import pytest

from tests.support.sources import Reader


@pytest.fixture
def repo(home):
    (home / "repo" / "docs").mkdir(parents=True)
    git(home / "repo", "init")
    commit(home / "repo", "a.txt", "one")
    return home / "repo"


def git(repo, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", "-C", repo, *identity, *arguments], check=True, capture_output=True)


def commit(repo, name, text, *options):
    (repo / name).write_text(f"{text}\n")
    git(repo, "add", name)
    git(repo, "commit", "-m", f"Write {text[:20]}", *options)


def watching(**keys):
    reader = Reader(code={"git": "repo", **keys})
    reader.run()
    assert reader.settled == "unchanged"
    return reader


def test_changes_add_up_until_a_run_succeeds(repo):
    reader = watching()
    commit(repo, "a.txt", "two")
    reader.run(succeeds=False)
    commit(repo, "é.txt", "three")
    text = reader.run()["code"]
    assert all(part in text for part in ("Write two", "Write three", "-one\n+two", "é.txt"))
    assert "Write one" not in text and "rewritten" not in text
    reader.run()
    assert reader.settled == "unchanged"


def test_changes_outside_the_paths_cost_nothing(repo):
    Reader(code={"git": "repo", "paths": "docs"}).fails("input_missing", "No commit has ever touched docs")
    commit(repo, "docs/b.md", "one")
    reader = watching(paths="docs", diff=False)
    commit(repo, "a.txt", "two")
    reader.run()
    assert reader.settled == "unchanged"
    commit(repo, "docs/b.md", "three")
    text = reader.run()["code"]
    assert "docs/b.md" in text and "+three" not in text


@pytest.mark.parametrize("pruned", [False, True])
def test_rewritten_history_is_survived_and_named(repo, pruned):
    reader = watching()
    commit(repo, "a.txt", "two", "--amend")
    if pruned:
        git(repo, "reflog", "expire", "--expire=now", "--all")
        git(repo, "prune", "--expire=now")
    text = reader.run()["code"]
    assert "rewritten" in text and "+two" in text and "Write two" in text


def test_a_bare_repository_is_read(repo, home):
    git(repo, "clone", "--bare", ".", "../bare")
    reader = watching(git="bare")
    commit(repo, "a.txt", "two")
    git(repo, "push", "../bare", "HEAD")
    assert "+two" in reader.run()["code"]


def test_programs_that_the_repository_names_are_not_run(repo, home):
    reader = watching()
    commit(repo, ".gitattributes", "* diff=own")
    commit(repo, "a.txt", "two")
    for setting in ("diff.external", "diff.own.textconv", "diff.own.command", "core.fsmonitor", "core.pager"):
        git(repo, "config", setting, f"touch {home}/ran")
    assert "+two" in reader.run()["code"]
    assert not (home / "ran").exists()


def test_failures_name_their_cause(repo):
    Reader(code={"git": "absent"}).fails("input_missing", "code .*absent")
    Reader(code={"git": "repo", "branch": "gone"}).fails("input_missing", "cannot read gone")
    reader = watching(max_size=2000)
    commit(repo, "a.txt", "x" * 3000)
    reader.fails("bad_input", "max_size")
