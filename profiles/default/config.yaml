# Snakemake applies this to every run, on top of --profile. It makes the command that was killed the one that resumes.
rerun-incomplete: true
# The workflow holds a lock of its own for each run, which ends with the process.
nolock: true
# Jobs carry priorities, so a solver would add nothing but its start-up time.
scheduler: greedy
