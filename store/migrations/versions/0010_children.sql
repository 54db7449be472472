-- The Worker at the top of its tree; NULL for that one itself. The whole tree shares its lock and its budget.
alter table sessions add root text, add foreign key (workspace, root) references sessions;
create index sessions_of_root on sessions (workspace, root) where root is not null;

alter table workers
    add priority integer not null default 0,
    add quiet boolean not null default false;  -- code started it, and code alone hears from it
create index workers_of_parent on workers (workspace, parent) where parent is not null;

alter table workers
    add asking boolean not null default false,    -- it waits for its parent's answer
    add orphaned boolean not null default false,  -- it was stopped because its parent ended, and goes on if that one does
    add start_sha text,                           -- the commit of its parent's that its clone began with
    add handover_sha text;                        -- the commit that it leaves its parent, in its checkpoint

alter table inbox
    add kind text not null default 'message' check (kind in ('message', 'news', 'report')),
    add sender text;  -- the child that reports

-- The card of the call that it waits to make. It is cleared before that call runs, so an approval is used once.
alter table workers add held_by text;

-- When a waiting session goes on, even if nothing has woken it.
alter table sessions add wake_at timestamptz;
create index sessions_to_wake on sessions (workspace, wake_at) where wake_at is not null;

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
            select s.role, space, s.id from sessions s where not is_paused and s.state = 'waiting' and s.wake_at <= now();
        return query
            select 'chore', space, c.id from chores c where not is_paused and c.not_before <= now()
            order by c.not_before limit 2;
    end loop;
    perform set_config('spola.workspace', '', true);
end $$;
