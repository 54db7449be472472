"""Who may do what: members, keys, sign-ins and MCP sessions, and erasing a person."""
