"""What would stop a run's jobs on this machine, found before any of them starts."""

from prestudy.memory import require_memory
from prestudy.runner.plan import Plan
from prestudy.runner.sizing import Cost
from prestudy.study.study import cell_label
from prestudy.systems import require_folder_name, require_unix

_ADVICE = "Use fewer rows or effects, or more memory, as on a cluster with run --profile"


def lacking(plan: Plan) -> list[str]:
    """What must be compiled before any fit, by the name of its marker.

    Nobody knows which CPUs a cluster's jobs will get, so there the kernels of any kind will do.
    """
    needs = plan.needs
    kernels = needs.lacking_kernels(on_any_cpu=bool(plan.sizing.job_minutes))
    is_lacking = {"compiled": needs.lacks_stan, "kernels": bool(kernels)}
    return [name for name in is_lacking if is_lacking[name]]


def require_ready(plan: Plan, is_local: bool) -> None:
    """On a cluster each job asks for its own memory, so this machine's is no limit."""
    require_folder_name(plan.study.name)
    if not is_local:
        require_unix("a cluster's profile", "start the run on the cluster itself")
    if plan.make_tables:
        plan.needs.require_cache(on_any_cpu=not is_local)
    tasks = [task for job in (*plan.jobs, *plan.audits) for task in job.tasks]
    if is_local and tasks:
        key, _, cost = max(tasks, key=lambda task: task.cost.megabytes)
        listed = next(cell for cell in plan.manifest.cells if cell.key == key)
        require_room(cost, cell_label(listed.coordinates))


def require_room(cost: Cost, label: str) -> None:
    require_memory(cost.megabytes, f"a fit at {label}" if label else "a fit", _ADVICE)
