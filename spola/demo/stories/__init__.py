"""One file for each story. A story acts, waits until Spola is at rest, and then checks what came of it."""
