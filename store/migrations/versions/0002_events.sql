-- How far each source has been read.
create table cursors (
    workspace text not null references workspaces,
    name text not null,
    position jsonb not null,
    primary key (workspace, name)
);
call spola_enclose('cursors');

create table keys (
    workspace text not null references workspaces,
    id text not null,
    name text not null,
    digest text not null,  -- the key itself is shown once, and never stored
    scopes text[] not null,
    revoked boolean not null default false,
    created_at timestamptz not null default now(),
    primary key (workspace, id),
    unique (workspace, digest)
);
call spola_enclose('keys');

alter table parts add warnings text[] not null default '{}';
alter table threads add muted boolean not null default false;

-- `triage` waits for the model policy.
alter table triggers drop constraint triggers_state_check,
    add constraint triggers_state_check check (state in ('new', 'triage', 'queued', 'done', 'failed'));
create index triggers_in_triage on triggers (workspace, audience, seq) where state = 'triage';
create index triggers_of_lane on triggers (workspace, lane, seq);

alter table workers
    add pull_state text check (pull_state in ('open', 'merged', 'closed')),
    add guest_of jsonb,  -- someone else's pull request that it was asked to work on
    add answering text,  -- the passed-through Trigger that woke it, which it answers without the Router
    add concluded boolean not null default false,  -- its requester has had an outcome
    add fixes text,      -- the branch whose red build it was started for
    add red_commits text[] not null default '{}',  -- one for each attempt at mending CI
    add foreign key (workspace, answering) references triggers;
create index workers_of_branch on workers (workspace, repo, branch);
create index workers_fixing on workers (workspace, repo, fixes) where fixes is not null;

-- A subscription names a thread, or a pattern of events.
alter table subscriptions drop constraint subscriptions_pkey, alter thread_id drop not null,
    add pattern text not null default '',
    add priority integer not null default 0,
    add wake text not null default 'immediate' check (wake in ('immediate', 'batched', 'scheduled')),
    add seconds integer not null default 0,
    add constraint one_subscription unique nulls not distinct (workspace, thread_id, worker_id, pattern),
    add check (thread_id is not null or pattern <> '');
create index subscriptions_to_events on subscriptions (workspace) where thread_id is null;

alter table inbox add due_at timestamptz not null default now(), add priority integer not null default 0;

alter table outbox add unasked boolean not null default false;
create index outbox_unasked on outbox (workspace, created_at) where unasked;

create or replace function spola_due(names text[]) returns table (kind text, space text, id text) language plpgsql as $$
declare
    is_paused boolean;
begin
    foreach space in array names loop
        perform set_config('spola.workspace', space, true);
        select paused into is_paused from workspaces;
        return query
            select distinct 'policy', space, t.lane from triggers t where t.state = 'new' and t.not_before <= now();
        return query
            select distinct 'triage', space, t.audience from triggers t
            where not is_paused and t.state = 'triage' and t.not_before <= now();
        return query
            select distinct 'outbox', space, o.lane from outbox o
            where o.state in ('held', 'pending', 'sending') and o.not_before <= now() and (o.urgent or not is_paused);
        return query
            select s.role, space, s.id from sessions s
            where not is_paused and s.state in ('ready', 'running') and coalesce(s.lease_until, s.not_before) <= now()
            order by s.updated_at;
    end loop;
    perform set_config('spola.workspace', '', true);
end $$;
