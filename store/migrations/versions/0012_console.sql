-- One-time links and browser sessions. One that opens several workspaces has a row in each.
create table sign_ins (
    workspace text not null references workspaces,
    digest text not null,  -- the secret itself is never stored
    kind text not null check (kind in ('link', 'session')),
    member_id text,
    slack_user text,  -- someone who may command Spola in Slack, and is no member
    name text,        -- theirs, or else the operator's
    expires_at timestamptz not null,
    primary key (workspace, digest),
    foreign key (workspace, member_id) references members on delete cascade,
    check ((member_id is null) <> (name is null))
);
call spola_enclose('sign_ins');
