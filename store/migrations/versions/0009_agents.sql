create table agents (
    workspace text not null references workspaces,
    name text not null,
    agent jsonb not null,  -- what its folder says, so that a run parses nothing
    files jsonb not null,  -- the folder itself: base64 by path
    origin jsonb not null,
    digest text not null,
    installed_by text not null,
    installed_at timestamptz not null default now(),
    primary key (workspace, name)
);

call spola_enclose('agents');
