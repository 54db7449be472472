-- Where its log stood when a person last instructed it. The Watchdog holds nothing older against it.
alter table workers add instructed_after integer not null default 0;

-- A person's instruction is what sets a Worker's steps back to nought.
create function spola_instructed() returns trigger language plpgsql as $$
begin
    new.instructed_after := (select coalesce(max(seq), 0) from entries where session_id = new.id);
    return new;
end $$;
create trigger instructed before update of steps on workers
    for each row when (new.steps = 0) execute function spola_instructed();

-- How far the Watchdog's model has read each Worker's log.
create table readings (
    workspace text not null,
    worker_id text not null,
    judged integer not null default 0,
    not_before timestamptz not null default now(),  -- while a Watchdog is asking, the end of its claim
    primary key (workspace, worker_id),
    foreign key (workspace, worker_id) references workers
);
call spola_enclose('readings');

create table verdicts (
    workspace text not null,
    seq bigint generated always as identity,
    worker_id text not null,
    judge text not null check (judge in ('code', 'model')),
    action text not null check (action in ('fine', 'nudge', 'restart', 'escalate')),
    reason text not null,
    judged integer not null,  -- the last entry that it rests on
    landed integer not null,  -- the log's last entry when it was recorded
    void text,                -- why it was not carried out
    at timestamptz not null default now(),
    primary key (workspace, seq),
    -- The same steps get one verdict from each judge, however many Watchdogs run.
    unique (workspace, worker_id, judge, judged),
    foreign key (workspace, worker_id) references workers
);
call spola_enclose('verdicts');
