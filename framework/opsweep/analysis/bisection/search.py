"""Which commits to try, and what they show."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from opsweep.analysis.bisection.clone import Clone, Verdict
from opsweep.errors import InputError
from opsweep.project import git

log = logging.getLogger("opsweep")


class Bisection(NamedTuple):
    suspects: list[str]
    """The commits of which one began the failure, newest first: several if some could not be tested."""
    subjects: dict[str, str]
    verdicts: dict[str, Verdict]
    """By commit, in the order in which they were tried."""

    @property
    def first_bad(self) -> str | None:
        return self.suspects[0] if len(self.suspects) == 1 else None

    def record(self) -> dict[str, Any]:
        return {
            "first_bad_commit": self.first_bad,
            "suspects": [{"commit": each, "subject": self.subjects[each]} for each in self.suspects],
            "tried": [{"commit": commit} | each._asdict() for commit, each in self.verdicts.items()],
        }


def search(clone: Clone, bad: str, good: str | None, passed: Sequence[str]) -> Bisection:
    """`passed` has the commits at which the store saw the vector pass. Both ends are tested first."""
    verdicts: dict[str, Verdict] = {}

    def commits(*arguments: str) -> list[str]:
        return [line.split()[0] for line in git("rev-list", *arguments, "--", folder=clone.repository)]

    def named(revision: str) -> str:
        found = git(
            "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}", folder=clone.repository
        )
        if not found:
            raise InputError(f"{clone.repository} has no commit {revision!r}")
        return found[0]

    def test(commit: str) -> Verdict:
        if commit not in verdicts:
            verdicts[commit] = verdict = clone.test(commit)
            log.info(": ".join(filter(None, [f"{commit[:10]} {verdict.state}", verdict.reason])))
        return verdicts[commit]

    bad, good = named(bad), good and named(good)
    if good and commits("--max-count=1", good, f"^{bad}"):
        raise InputError(f"--good must be an ancestor of {bad[:10]}")
    if (verdict := test(bad)).state != "bad":
        raise InputError(
            f"the failure doesn't come back in a fresh clone at {bad[:10]}: {verdict.reason or 'it passes'}\n"
            "commit your edits, name the failing commit with --bad, or say how to build with --build"
        )
    earlier = set(commits(f"{bad}^@"))
    likely = [each for each in passed if each in earlier][:1]
    for commit in [good] if good else [*likely, *_ever_older(commits("--first-parent", bad))]:
        if test(commit).state == "good":
            break
    else:
        where = f"at --good {good[:10]}" if good else f"at any of {len(verdicts)} commits, back to the first"
        raise InputError(
            f"the vector doesn't pass {where}\nif the kernel is in another repository, name it with --repo"
        )

    while True:
        goods = [f"^{commit}" for commit, each in verdicts.items() if each.state == "good"]
        # Git lists first the commits that halve the rest best.
        left = [each for each in commits("--bisect-all", bad, *goods) if each != bad]
        known = [each for each in left if each in verdicts and verdicts[each].state == "bad"]
        untried = [each for each in left if each not in verdicts]
        if not (known or untried):
            break
        if test(commit := (known or untried)[0]).state == "bad":
            bad = commit
    lines = git("log", "--no-show-signature", "--format=%H %s", bad, *goods, "--", folder=clone.repository)
    subjects = dict(line.partition(" ")[::2] for line in lines)
    return Bisection(list(subjects), subjects, verdicts)


def _ever_older(history: list[str]) -> Iterator[str]:
    """One commit back, then two, four and so on, and the first."""
    back = 1
    while back < len(history) - 1:
        yield history[back]
        back *= 2
    yield history[-1]
