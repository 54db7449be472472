-- An OAuth grant is a key whose secret nobody holds, so it is listed and revoked like any other.
alter table keys
    add client_id text,
    add parent_id text,  -- the key that was pasted to grant it; it acts as that one, and ends with it
    add foreign key (workspace, parent_id) references keys on delete cascade;

create table oauth_tokens (
    workspace text not null,
    digest text not null,  -- the token itself is never stored
    kind text not null check (kind in ('code', 'access', 'refresh')),
    key_id text not null,
    terms jsonb not null,  -- for a code: what its exchange must match
    spent boolean not null default false,  -- a spent one stays until it expires, so that a second use is noticed
    expires_at timestamptz not null,
    primary key (workspace, digest),
    foreign key (workspace, key_id) references keys on delete cascade
);
create index oauth_tokens_of_key on oauth_tokens (workspace, key_id);

-- What an MCP client's writes are anchored to. The task is not kept, so it holds nobody's words.
create table mcp_sessions (
    workspace text not null references workspaces,
    id text not null,
    credential text not null,
    member_id text,  -- no foreign key: it still says whose facts these were when the member is gone
    agent text not null,
    initiative_id text,
    audience text not null,
    created_at timestamptz not null default now(),
    primary key (workspace, id),
    foreign key (workspace, initiative_id) references initiatives
);

call spola_enclose('oauth_tokens');
call spola_enclose('mcp_sessions');
