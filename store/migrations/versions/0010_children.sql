-- The Worker at the top of its tree; NULL for that one itself. The whole tree shares its lock and its budget.
alter table sessions add root text, add foreign key (workspace, root) references sessions;

alter table workers
    add priority integer not null default 0,
    add quiet boolean not null default false;  -- code started it, and code alone hears from it
create index workers_of_parent on workers (workspace, parent) where parent is not null;
