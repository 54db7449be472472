create table members (
    workspace text not null references workspaces,
    id text not null,
    name text not null,
    role text not null check (role in ('owner', 'admin', 'member', 'viewer')),
    created_at timestamptz not null default now(),
    primary key (workspace, id)
);
create unique index one_member_of_a_name on members (workspace, lower(name));

-- `slack:U123`, `github:login` or `email:address`, in lower case. Only the operator links them, which is what verifies them.
create table identities (
    workspace text not null,
    identity text not null,
    member_id text not null,
    primary key (workspace, identity),
    foreign key (workspace, member_id) references members on delete cascade
);

-- A key acts as its member, and goes with them.
alter table keys add member_id text, add foreign key (workspace, member_id) references members on delete cascade;
create index triggers_in_dm on triggers (workspace, author, audience)
    where detail ->> 'channel_type' = 'im' and source = 'slack' and not automated;

create table initiatives (
    workspace text not null references workspaces,
    id text not null,
    name text not null,
    audience text not null,
    state text not null default 'open' check (state in ('open', 'closed')),
    status text not null default '',
    open_loops jsonb not null default '{}',  -- each text, with the time since when it is open
    sources jsonb not null default '{}',     -- the messages behind each loop, and under '' those behind the status
    opened_by text not null,
    created_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    primary key (workspace, id)
);
-- Within one audience, or a refusal would tell of another's initiative.
create unique index one_initiative_of_a_name on initiatives (workspace, audience, lower(name));

create table facts (
    workspace text not null references workspaces,
    id text not null,
    text text not null,
    digest text not null,  -- of its words; it outlives them, so that a model cannot bring back what was forgotten
    audience text not null,
    state text not null default 'current' check (state in ('current', 'superseded', 'forgotten')),
    superseded_by text,
    initiative_id text,
    confidence double precision not null,
    author text not null,
    source text not null,  -- the id of the Worker, thread, Trigger or session that it came from, or `terminal`
    trigger_ids text[] not null,  -- the messages that it rests on; it is forgotten when one of them is deleted
    created_at timestamptz not null default clock_timestamp(),
    primary key (workspace, id),
    foreign key (workspace, superseded_by) references facts deferrable,
    foreign key (workspace, initiative_id) references initiatives,
    check ((state = 'superseded') <= (superseded_by is not null))
);
create unique index one_fact_in_force on facts (workspace, digest, audience) where state = 'current';
create index facts_by_digest on facts (workspace, digest) where state <> 'current';
create index facts_in_time on facts (workspace, created_at) where state = 'current';
create index facts_of_initiative on facts (workspace, initiative_id, created_at) where initiative_id is not null;
create index facts_replaced on facts (workspace, superseded_by) where superseded_by is not null;
create index facts_of_source on facts (workspace, source);

-- Approved edits. The highest version is in force; a rollback is one more version.
create table prompts (
    workspace text not null references workspaces,
    name text not null,  -- an agent's, or `router` or `policy`
    version integer not null,
    text text not null,
    base text not null,  -- the shipped or installed prompt that it stands over
    author text not null,
    note text not null,
    created_at timestamptz not null default now(),
    primary key (workspace, name, version)
);

-- A Worker's prompt as it stood at its first run. It keeps that one, whatever is approved later.
create table session_prompts (
    workspace text not null,
    session_id text not null,
    text text not null,
    primary key (workspace, session_id),
    foreign key (workspace, session_id) references sessions
);

create table briefings (
    workspace text not null references workspaces,
    seq bigint generated always as identity,
    text text not null,
    summary text not null,  -- the model's part of it
    created_at timestamptz not null default now(),
    primary key (workspace, seq)
);

-- Work off the hot path, which a Worker's slot takes from the queue.
create table chores (
    workspace text not null references workspaces,
    id text not null,
    kind text not null,
    subject text not null,
    not_before timestamptz not null,  -- while it runs, the end of its lease
    attempts integer not null default 0,
    turn bigint not null default 0,  -- rises with each claim and each new request, and so fences a run
    primary key (workspace, id),
    unique (workspace, kind, subject)
);

alter table workers
    add initiative_id text,
    add foreign key (workspace, initiative_id) references initiatives;
create index workers_of_initiative on workers (workspace, initiative_id) where initiative_id is not null;

alter table cards drop constraint cards_state_check,
    add constraint cards_state_check check (state in (
        'draft', 'proposed', 'reviewing', 'approved', 'merged', 'rejected', 'conflicted', 'superseded', 'expired')),
    add key text,
    add role text not null default 'member',     -- the least that may decide it
    add choices jsonb not null default '{}',     -- where there is more than yes and no: each action, with its preview
    add trigger_ids text[] not null default '{}',  -- the messages that it quotes
    add expires_at timestamptz;
drop index one_open_card;
-- A newer proposal replaces the older one with its key.
create unique index one_open_card on cards (workspace, key) where state in ('draft', 'proposed', 'reviewing', 'conflicted');
create index cards_open on cards (workspace, created_at) where state in ('draft', 'proposed', 'reviewing', 'conflicted');
create index cards_of_worker on cards (workspace, worker_id) where worker_id is not null;
create index cards_by_key on cards (workspace, key);

create table card_steps (
    workspace text not null,
    seq bigint generated always as identity,
    card_id text not null,
    state text not null,
    actor text not null,
    note text not null,
    at timestamptz not null default now(),
    primary key (workspace, seq),
    foreign key (workspace, card_id) references cards
);
create index card_steps_of_card on card_steps (workspace, card_id, seq);

call spola_enclose('members');
call spola_enclose('identities');
call spola_enclose('initiatives');
call spola_enclose('facts');
call spola_enclose('prompts');
call spola_enclose('session_prompts');
call spola_enclose('briefings');
call spola_enclose('chores');
call spola_enclose('card_steps');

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
        return query
            select 'chore', space, c.id from chores c where not is_paused and c.not_before <= now()
            order by c.not_before limit 2;
    end loop;
    perform set_config('spola.workspace', '', true);
end $$;
