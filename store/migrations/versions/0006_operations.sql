-- What people did to Spola that no other table records. It holds ids, and no text.
create table audit (
    workspace text not null references workspaces,
    seq bigint generated always as identity,
    at timestamptz not null default now(),
    operator text,
    trigger_id text,  -- a command in chat; its author is read from there, so that an erasure covers this table too
    action text not null,
    target text,
    detail jsonb not null,
    primary key (workspace, seq),
    foreign key (workspace, trigger_id) references triggers,
    check ((operator is null) <> (trigger_id is null))
);
call spola_enclose('audit');
revoke update, delete on audit from current_user;

-- Its log holds erased or expired text, and is cut as soon as no run needs it.
alter table sessions add tainted boolean not null default false;
create index sessions_tainted on sessions (workspace) where tainted;

create index triggers_in_time on triggers (workspace, received_at);
create index triggers_with_content on triggers (workspace, received_at) where not erased;
create index triggers_of_author on triggers (workspace, author, seq);
create index outbox_in_time on outbox (workspace, created_at);
create index sessions_parked on sessions (workspace, state) where state in ('waiting', 'suspended');

alter table workspaces add restored_at timestamptz;

-- A restored store does not know what was answered after its backup. Whatever happened before the restore is
-- therefore kept as context and never acted on, whether a catch-up, a redelivery or the scheduler brings it.
create function spola_predates_restore() returns trigger language plpgsql as $$
declare
    restored timestamptz := (select restored_at from workspaces where workspace = new.workspace);
    happened timestamptz := new.at;
begin
    -- A reminder is dated by its event's start. Its key ends in the time of its alarm.
    if restored is not null and new.source = 'calendar' and new.key ~ ':\d{8}T\d{6}$' then
        happened := cast(right(new.key, 15) as timestamp) at time zone 'UTC';
    end if;
    if happened < restored then
        new.state := 'done';
        new.verdict := 'dropped';
        new.reason := 'it dates from before the restore, so it may have been answered already';
    end if;
    return new;
end $$;
-- A delete is always obeyed. A push is dated by its commit, and no catch-up brings one.
create trigger predates_restore before insert on triggers for each row
    when (new.state = 'new' and new.kind not in ('delete', 'push')
          and new.source not in ('cli', 'console', 'mcp', 'a2a', 'ci', 'event', 'worker', 'system'))
    execute function spola_predates_restore();
