"""Commands that show whether a process of an earlier run still lives: it holds a lock in the tree."""

FREE = "flock -n held true"
HOLD = f"(setsid flock held sleep 600 &); while {FREE}; do sleep 0.02; done"
