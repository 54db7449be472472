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

create table experience_choices (
    workspace text not null references workspaces,
    scope text not null check (scope in ('person', 'space')),
    subject text not null,
    experience text not null,
    primary key (workspace, scope, subject)
);
call spola_enclose('experience_choices');

-- What the pages ask for at each refresh.
create index triggers_waiting on triggers (workspace, received_at) where state in ('new', 'triage', 'queued');
create index outbox_withheld on outbox (workspace, seq) where state = 'withheld';
create index cards_in_time on cards (workspace, created_at);
create index verdicts_carried_out on verdicts (workspace, at) where action <> 'fine' and void is null;
create index workers_last_changed on sessions (workspace, updated_at) where role = 'worker';
