"""`prestudy verify`."""

from argparse import Namespace

from prestudy.errors import RunError, require
from prestudy.store.archive import Archive
from prestudy.words import counted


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

    differing = 0
    for label, differences in rerun(archive, count):
        verdict = "; ".join(differences) or "the same data, and estimates within Monte Carlo error"
        print(f"{label}: {verdict}", flush=True)
        differing += bool(differences)
    if differing:
        raise RunError(f"{counted(differing, 'replication')} did not reproduce")
