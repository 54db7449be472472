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
