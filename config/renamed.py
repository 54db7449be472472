"""Former names of settings. An entry stays for ever: a settings file of any release loads in every later one."""

# The key as it was, with * for a name that the user chooses, and what its last part is called now.
RENAMED = {
    "workspaces.*.approvals.not_requester": "other_than_requester",
    "workspaces.*.calendars.*.poll": "poll_interval",
    "workspaces.*.email.interval": "poll_interval",
}
