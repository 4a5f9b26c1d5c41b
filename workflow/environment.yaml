# What `--sdm conda` adds: the make that a CmdStan of the user's own needs. Jobs always run the
# Python that started the workflow, so that their code and libraries are those of the plan.
channels:
  - conda-forge
dependencies:
  - make
