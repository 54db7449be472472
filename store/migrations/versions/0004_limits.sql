alter table workers
    add agent text not null default 'coder',
    add seconds double precision not null default 0,  -- spent running since a person last instructed it
    add unchanged_steps integer not null default 0;   -- since its tree last changed

-- A Worker's unpublished commits and pending changes, from which any host can go on.
create table checkpoints (
    workspace text not null,
    worker_id text not null,
    node text not null,
    digest text not null,
    bundle bytea,  -- NULL where nothing is unpublished, or too much to store
    at timestamptz not null default now(),
    primary key (workspace, worker_id),
    foreign key (workspace, worker_id) references workers
);
call spola_enclose('checkpoints');

-- Who a call was made for.
alter table model_calls add person text;
create index model_calls_in_time on model_calls (workspace, at);

-- The request that began it, once a later one has taken that one's place in trigger_id.
alter table workers add first_trigger_id text, add foreign key (workspace, first_trigger_id) references triggers;
create index workers_of_first_trigger on workers (workspace, first_trigger_id) where first_trigger_id is not null;
