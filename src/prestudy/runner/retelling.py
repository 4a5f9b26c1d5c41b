"""Tables and figures from the stored fits alone, in this process."""

from prestudy.engines.setup import Needs
from prestudy.errors import InputError
from prestudy.planning.aggregate import aggregate
from prestudy.runner.plan import Plan
from prestudy.runner.running import make_figures
from prestudy.runner.venue import Venue
from prestudy.study.study import cell_label
from prestudy.words import counted


def require_stored(plan: Plan) -> None:
    """Refuse a study of which any fit is missing, and say which."""
    if not (jobs := plan.jobs or plan.audits):
        return
    keys = {task.key for job in jobs for task in job.tasks}
    cells = [cell for cell in plan.manifest.cells if cell.key in keys]
    what = f"{plan.fits:,} fits are" if plan.jobs else "the audit's refits are"
    label = cell_label(cells[0].coordinates)
    where = f", in {counted(len(cells), 'cell')}, first at {label}" * bool(label)
    causes = "".join(f" Stored ones do not serve: {cause}." for cause in plan.refits)
    shown = plan.folder.provenance().get("study")
    has = f" Its tables have up to {counted(shown['reps'], 'replication')}." if shown else ""
    raise InputError(
        f"{what} missing from {plan.folder.path}{where}.{causes}{has} "
        "Give the --set options of the run that made it, or use prestudy run"
    )


def tables_from_stored(plan: Plan) -> Plan:
    require_stored(plan)
    if plan.make_tables:
        if plan.study.solve:
            # The power that no sample can pass is worked out with this part of the core.
            Needs(kernels=plan.needs.kernels & {"reml"}).set_up()
        with plan.folder.locked():
            plan.begin()
            aggregate(plan.folder)
    return plan.with_tables_made()


def figures_from_tables(plan: Plan) -> None:
    make_figures(plan, Venue())
