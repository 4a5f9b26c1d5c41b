# ETH Zurich's Euler. profiles/slurm explains the settings that are the same there, and
# docs/cluster.md says which facts about Euler come from its users.
executor: slurm
retries: 2
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10

# Euler is large, and queues what is over a user's share.
jobs: 300

# The time limit picks the queue. A job of this length and its first retry ask for at most 4 hours,
# the shortest queue's limit. It also keeps files few, which Euler's quotas count.
resources:
  job_minutes: 20

# As Euler's users set them, to spare its scheduler and wait for its file systems.
max-jobs-per-timespan: 2/1s
latency-wait: 60
