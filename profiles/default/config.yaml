# Snakemake applies this to every run, on top of --profile.
# A job's own record says whether it is whole, so the command that was killed is the one that resumes.
ignore-incomplete: true
# The workflow holds a lock of its own for each run, which ends with the process.
nolock: true
# Jobs carry priorities, so a solver would add nothing but its start-up time.
scheduler: greedy
