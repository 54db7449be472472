-- The workspace of the current transaction. A transaction-local setting falls back to '', not to NULL.
create function spola_workspace() returns text language sql stable
    return nullif(current_setting('spola.workspace', true), '');

-- Puts a table inside the perimeter. Every table with a workspace's data goes through this.
create procedure spola_enclose(name regclass) language plpgsql as $$
begin
    execute format('alter table %s alter workspace set default spola_workspace()', name);
    execute format('alter table %s enable row level security, force row level security', name);
    execute format('create policy own_workspace on %s using (workspace = spola_workspace())', name);
    -- TRUNCATE ignores row-level security.
    execute format('revoke truncate on %s from current_user, public', name);
end $$;

create table workspaces (
    workspace text primary key,
    paused boolean not null default false
);

create table threads (
    workspace text not null references workspaces,
    id text not null,
    source text not null,
    key text not null,
    address jsonb not null,
    audience text not null,
    awaits text,  -- who the Router last asked a question here
    primary key (workspace, id),
    unique (workspace, key)
);

create table triggers (
    workspace text not null,
    id text not null,
    seq bigint generated always as identity,
    key text not null,   -- what the event means; a second delivery has the same key
    ref text not null,   -- the message that it is about; an edit or a delete shares its original's
    lane text not null,  -- the policy reads each lane in order
    thread_id text not null,
    source text not null,
    kind text not null,
    author text not null,
    author_name text not null,
    title text not null,
    text text not null,
    at timestamptz not null,
    automated boolean not null,
    detail jsonb not null,
    audience text not null,
    mandate jsonb,       -- what its author may ask for; NULL is nothing
    attachments jsonb,   -- NULL until its files have been fetched
    state text not null default 'new' check (state in ('new', 'queued', 'done', 'failed')),
    verdict text check (verdict in ('explicit', 'inferred', 'dropped')),
    reason text,
    erased boolean not null default false,
    attempts integer not null default 0,
    not_before timestamptz not null default now(),
    received_at timestamptz not null default now(),
    primary key (workspace, id),
    unique (workspace, key),
    foreign key (workspace, thread_id) references threads
);
create index triggers_in_order on triggers (workspace, seq);
create index triggers_of_thread on triggers (workspace, thread_id, at);
create index triggers_of_message on triggers (workspace, ref);
create index triggers_open on triggers (workspace, state, lane, seq) where state in ('new', 'queued');

create table sessions (
    workspace text not null references workspaces,
    id text not null,
    role text not null check (role in ('router', 'worker')),
    audience text not null,
    state text not null
        check (state in ('ready', 'running', 'waiting', 'suspended', 'done', 'failed', 'stopped')),
    fence bigint not null default 0,  -- rises with each claim; a write with an older one is refused
    owner text,
    lease_until timestamptz,
    not_before timestamptz not null default now(),
    crashes integer not null default 0,  -- runs that ended without letting go, since the last finished step
    delays integer not null default 0,   -- outages sat out in a row
    stale boolean not null default false,  -- its context holds erased text, and must be rebuilt
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    primary key (workspace, id),
    check ((state = 'running') = (lease_until is not null))
);
-- One Router context for each audience.
create unique index one_router on sessions (workspace, audience) where role = 'router';
create index sessions_active on sessions (workspace, state) where state in ('ready', 'running');
create index sessions_live on sessions (workspace, audience, updated_at) where role = 'worker';

create table entries (
    workspace text not null,
    session_id text not null,
    seq integer not null,
    kind text not null,
    body json not null,  -- not jsonb, which reorders keys and so would move the prompt cache's prefix
    at timestamptz not null default now(),
    primary key (workspace, session_id, seq),
    foreign key (workspace, session_id) references sessions
);
create index entries_compactions on entries (workspace, session_id, seq) where kind = 'compaction';
revoke update on entries from current_user;

create table inbox (
    workspace text not null,
    seq bigint generated always as identity,
    session_id text not null,
    trigger_id text,
    text text not null,
    quiet boolean not null,  -- read with the next message that wakes the session
    state text not null default 'unread' check (state in ('unread', 'taken', 'read')),
    primary key (workspace, seq),
    foreign key (workspace, session_id) references sessions,
    foreign key (workspace, trigger_id) references triggers
);
create index inbox_open on inbox (workspace, session_id, seq) where state <> 'read';
create index inbox_of_trigger on inbox (workspace, trigger_id);

create table workers (
    workspace text not null,
    id text not null,
    parent text,
    trigger_id text not null,  -- the request that its next outcome answers
    thread_id text not null,
    requester text not null,
    requester_name text not null,
    title text not null,
    brief text not null,
    repo text,
    mandate jsonb not null,
    reach text not null,  -- the audience whose material it may recall, besides its own threads
    branch text not null,
    base text,
    pushed_sha text,
    pull_url text,
    pull_number integer,
    progress text not null default '',
    outcome text not null default '',
    steps integer not null default 0,  -- model calls since a person last instructed it
    primary key (workspace, id),
    foreign key (workspace, id) references sessions,
    foreign key (workspace, parent) references workers,
    foreign key (workspace, trigger_id) references triggers,
    foreign key (workspace, thread_id) references threads
);
create index workers_of_trigger on workers (workspace, trigger_id);
create index workers_of_pull on workers (workspace, pull_url) where pull_url is not null;

create table subscriptions (
    workspace text not null,
    thread_id text not null,
    worker_id text not null,
    primary key (workspace, thread_id, worker_id),
    foreign key (workspace, thread_id) references threads,
    foreign key (workspace, worker_id) references workers
);
create index subscriptions_of_worker on subscriptions (workspace, worker_id);

create table outbox (
    workspace text not null,
    id text not null,
    seq bigint generated always as identity,
    key text not null,   -- saying the same thing twice makes one row
    lane text not null,  -- rows of one lane leave in order
    kind text not null,
    thread_id text not null,
    trigger_id text not null,
    worker_id text,
    audience text not null,
    payload jsonb not null,
    urgent boolean not null,  -- leaves even while the workspace is paused
    state text not null
        check (state in ('held', 'pending', 'sending', 'sent', 'failed', 'cancelled', 'withheld')),
    attempts integer not null default 0,  -- also the fencing token of a delivery
    owner text,
    not_before timestamptz not null default now(),  -- for `sending`, the end of the lease
    result jsonb not null default '{}',
    error text,
    created_at timestamptz not null default now(),
    primary key (workspace, id),
    unique (workspace, key),
    foreign key (workspace, thread_id) references threads,
    foreign key (workspace, trigger_id) references triggers,
    foreign key (workspace, worker_id) references workers
);
create index outbox_open on outbox (workspace, lane, seq) where state in ('held', 'pending', 'sending');
create index outbox_of_thread on outbox (workspace, thread_id, seq);
create index outbox_of_worker on outbox (workspace, worker_id) where worker_id is not null;
create index outbox_of_trigger on outbox (workspace, trigger_id);

create table cards (
    workspace text not null,
    id text not null,
    kind text not null,
    state text not null default 'proposed'
        check (state in ('proposed', 'approved', 'merged', 'rejected', 'conflicted', 'superseded')),
    title text not null,
    content text not null,
    proposal jsonb not null,
    audience text not null,
    worker_id text,
    decided_by text,
    note text,
    created_at timestamptz not null default now(),
    primary key (workspace, id),
    foreign key (workspace, worker_id) references workers
);
-- A Worker's newer proposal replaces its older one.
create unique index one_open_card on cards (workspace, worker_id, kind) where state = 'proposed';

create table spills (
    workspace text not null,
    id text not null,
    audience text not null,
    session_id text,
    trigger_id text,
    media_type text not null,
    content bytea not null,
    primary key (workspace, id),
    foreign key (workspace, session_id) references sessions,
    foreign key (workspace, trigger_id) references triggers
);
create index spills_of_trigger on spills (workspace, trigger_id) where trigger_id is not null;

create table model_calls (
    workspace text not null,
    seq bigint generated always as identity,
    session_id text,
    role text not null,
    model text not null,
    input_tokens integer not null,  -- all of them, the cached ones included
    cached_tokens integer not null,
    cache_write_tokens integer not null,
    output_tokens integer not null,
    cost double precision,  -- dollars; NULL where the price is unknown
    seconds double precision not null,
    at timestamptz not null default now(),
    primary key (workspace, seq),
    foreign key (workspace, session_id) references sessions
);
create index model_calls_of_session on model_calls (workspace, session_id);

-- Running totals, reservations included. An account is a day, a month or a Worker.
create table spend (
    workspace text not null references workspaces,
    account text not null,
    dollars double precision not null,
    unpriced_tokens bigint not null,
    primary key (workspace, account)
);

call spola_enclose('workspaces');
call spola_enclose('threads');
call spola_enclose('triggers');
call spola_enclose('sessions');
call spola_enclose('entries');
call spola_enclose('inbox');
call spola_enclose('workers');
call spola_enclose('subscriptions');
call spola_enclose('outbox');
call spola_enclose('cards');
call spola_enclose('spills');
call spola_enclose('model_calls');
call spola_enclose('spend');

-- The daemon's own processes. It holds no workspace's data, so it stands outside the perimeter.
create table parts (
    node text not null,
    role text not null,
    backend integer not null,
    problem text,
    beat_at timestamptz not null default now(),
    primary key (node, role)
);

-- Work that is due, as ids alone. It enters each named workspace in turn, so it needs no right to bypass the policies.
create function spola_due(names text[]) returns table (kind text, space text, id text) language plpgsql as $$
declare
    is_paused boolean;
begin
    foreach space in array names loop
        perform set_config('spola.workspace', space, true);
        select paused into is_paused from workspaces;
        return query
            select distinct 'policy', space, t.lane from triggers t where t.state = 'new' and t.not_before <= now();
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

-- Every way in which the perimeter is incomplete. It must return no rows.
create function spola_perimeter() returns table (name text, problem text) language sql stable as $$
    with ours as (
        select c.*, a.attnum as workspace
        from pg_class c
        left join pg_attribute a on a.attrelid = c.oid and a.attname = 'workspace' and a.attnotnull
        where c.relnamespace = current_schema()::regnamespace and c.relname not in ('alembic_version', 'parts')
          and not exists (select from pg_depend d where d.objid = c.oid and d.deptype = 'e')
    ), tables as (select * from ours where relkind in ('r', 'p'))
    select relname::text, 'has no NOT NULL workspace column' from tables where workspace is null
    union all
    select relname, 'row-level security is not enabled and forced' from tables
    where not (relrowsecurity and relforcerowsecurity)
    union all
    select relname, 'lacks the workspace policy, or has another that widens it' from tables t
    where (select bool_and(pg_get_expr(polqual, polrelid) = '(workspace = spola_workspace())'
                           and polcmd = '*' and polwithcheck is null)
           from pg_policy where polrelid = t.oid and polpermissive) is not true
    union all
    select relname, 'can be truncated' from tables where has_table_privilege(oid, 'truncate')
    union all
    select relname, format('unique index %s leaves out the workspace', i.indexrelid::regclass)
    from tables t join pg_index i on i.indrelid = t.oid
    where i.indisunique and t.workspace <> all ((i.indkey::smallint[])[0:i.indnkeyatts - 1])
    union all
    select relname, format('foreign key %s leaves out the workspace', k.conname)
    from tables t join pg_constraint k on k.conrelid = t.oid
    where k.contype = 'f' and t.workspace <> all (k.conkey)
    union all
    select relname, 'is a view that runs as its owner, or a stored copy' from ours
    where relkind = 'm' or (relkind = 'v' and not coalesce(
        reloptions && array['security_invoker=true', 'security_invoker=on'], false))
    union all
    select rolname, 'this role can bypass row-level security' from pg_roles
    where rolname = current_user and (rolsuper or rolbypassrls)
$$;
