"""`prestudy verify`."""

from argparse import Namespace

from prestudy.errors import RunError, require
from prestudy.store.archive import Archive
from prestudy.words import counted

_AGREES = "the same data, and estimates within Monte Carlo error"


def execute(options: Namespace) -> None:
    require(options.rerun >= 0, "cannot be negative", "--rerun")
    archive = Archive.open(options.archive)
    with archive.zip:
        if faults := archive.faults():
            print(*faults, sep="\n")
            raise RunError(f"{options.archive} is not as it was made")
        try:
            archive.index()
            print(f"All {counted(len(archive.zip.namelist()), 'file')} are as they were made.")
            if options.rerun:
                _rerun(archive, options.rerun)
        except (KeyError, TypeError, ValueError) as error:
            raise RunError(f"the sums match, but the content cannot be used: {error}") from None


def _rerun(archive: Archive, count: int) -> None:
    from prestudy.runner.rerunning import rerun

    differing = unchecked = 0
    for label, differences, on_purpose, engine_changes in rerun(archive, count):
        has_other_data = any(change.moves == "data" for change in on_purpose)
        said = differences or [_AGREES] * (not has_other_data)
        for change in on_purpose:
            what = "data" if change.moves == "data" else "true values"
            said.append(f"the {what} have since changed on purpose: {change.words}")
        if differences:
            said += [f"perhaps because {change.words}" for change in engine_changes]
        print(f"{label}: {'; '.join(said)}", flush=True)
        differing, unchecked = differing + bool(differences), unchecked + has_other_data
    if unchecked:
        print(f"Only the release that made it can check {counted(unchecked, 'replication')}.")
    if differing:
        raise RunError(f"{counted(differing, 'replication')} did not reproduce")
