"""Open binaries, worker processes, jobs, the path policy and limits."""
