-- How a workspace knows itself in a chain of delegations. It says nothing about the team.
alter table workspaces add a2a_id text not null default gen_random_uuid();

-- A task that a caller gave us. It is one thread, which holds all its text.
create table a2a_tasks (
    workspace text not null,
    id text not null,
    key_id text not null,
    context_id text not null,
    state text not null default 'submitted'
        check (state in ('submitted', 'working', 'input_required', 'completed', 'failed', 'canceled')),
    updated_at timestamptz not null default clock_timestamp(),  -- when it entered that state
    primary key (workspace, id),
    foreign key (workspace, id) references threads
);
create index a2a_tasks_of_key on a2a_tasks (workspace, key_id, updated_at);

-- A task that a Worker gave to a remote agent. What was said stands in the outbox and in Triggers.
create table delegations (
    workspace text not null,
    id text not null,  -- also the id of its first message
    worker_id text not null,
    agent text not null,
    state text not null default 'sending' check (state in ('sending', 'working', 'asking', 'ended')),
    turn integer not null default 1,  -- messages sent; news of an earlier turn is ignored
    task_id text,
    context_id text,
    question text,  -- a digest of the last one, which the remote may still show for a while after our answer
    seconds double precision not null,
    deadline timestamptz,
    created_at timestamptz not null default now(),
    primary key (workspace, id),
    foreign key (workspace, worker_id) references workers,
    check ((state = 'working') = (deadline is not null))
);
create index delegations_open on delegations (workspace, worker_id) where state <> 'ended';

call spola_enclose('a2a_tasks');
call spola_enclose('delegations');
