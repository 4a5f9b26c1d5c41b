# Any SLURM cluster whose nodes share a file system. docs/cluster.md says how to change each setting
# without editing this file. Time and memory requests follow from the study, and double on a retry.
executor: slurm

# The most jobs that are queued or running at once.
jobs: 100

# The length of job to aim for: long beside the seconds that one takes to start, and short enough to
# fit into the scheduler's gaps and to lose little when killed.
resources:
  job_minutes: 10

# Twice more after a time limit, too little memory, a cancellation or a failed node. Preemption and
# limits on submitted jobs use up none. In a rule, this number would multiply with that of the job's
# own inner Snakemake.
retries: 2

# prestudy always asks squeue, which needs no accounting. This spares the plugin's warning on sacct.
slurm-status-command: squeue

# The pause between looks at the queue. It grows to six times this while nothing changes.
slurm-init-seconds-before-status-checks: 10

# A shared file system may take this many seconds to show a file from another node.
latency-wait: 30

# Job arrays and job groups are left off: the SLURM plugin checks every task of an array against the
# first one's output, and adds up a group's memory for each CPU.
