"""What each of Spola's processes needs: folders, installed programs, logs, traces, threads and time limits."""
