create table schedules (
    workspace text not null references workspaces,
    id text not null,
    state text not null default 'active' check (state in ('active', 'paused', 'done', 'removed')),
    action text not null check (action in ('task', 'reminder', 'deadline')),
    pattern jsonb not null,
    text text not null,
    repo text,
    agent text,
    creator text not null,
    creator_name text not null,
    via text not null,       -- the source that vouched for its creator
    mandate jsonb not null,  -- its creator's
    place jsonb not null,    -- where it speaks; with an empty key, in a new thread each time
    request_id text,         -- the message that asked for it
    worker_id text,          -- whose deadline it is
    next_at timestamptz,     -- the first slot that is neither run nor skipped
    due_at timestamptz,      -- when the scheduler next looks at it; later than next_at while catch-ups take turns
    created_at timestamptz not null default now(),
    primary key (workspace, id),
    foreign key (workspace, request_id) references triggers,
    foreign key (workspace, worker_id) references workers,
    check ((action = 'deadline') = (worker_id is not null))
);
create index schedules_due on schedules (workspace, due_at) where due_at is not null;
create index schedules_live on schedules (workspace, created_at) where state in ('active', 'paused');
create index schedules_of_request on schedules (workspace, request_id) where request_id is not null;
-- A Worker's new deadline replaces its old one.
create unique index one_deadline on schedules (workspace, worker_id) where state in ('active', 'paused');

create table schedule_slots (
    workspace text not null,
    schedule_id text not null,
    key text not null,  -- the slot's time, or the Trigger that set it off
    at timestamptz not null,
    outcome text not null check (outcome in ('run', 'skipped')),
    note text not null,
    trigger_id text,
    -- No slot is taken twice.
    primary key (workspace, schedule_id, key),
    foreign key (workspace, schedule_id) references schedules,
    foreign key (workspace, trigger_id) references triggers,
    check ((outcome = 'run') = (trigger_id is not null))
);
create index schedule_slots_in_order on schedule_slots (workspace, schedule_id, at);

call spola_enclose('schedules');
call spola_enclose('schedule_slots');
