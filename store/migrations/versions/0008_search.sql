-- One row for each fact in force. Its vector stands in fact_vectors, which needs pgvector and so is made on first use.
create table fact_index (
    workspace text not null,
    key bigint not null,  -- a hash of the fact's id, so the lowest keys of any set are a fair sample of it
    fact_id text not null,
    audience text not null,
    terms text[] not null,
    embedded boolean not null default false,
    primary key (workspace, key),
    foreign key (workspace, fact_id) references facts on delete cascade
);
create index fact_index_waiting on fact_index (workspace, key) where not embedded;

-- Under row-level security only a leakproof operator may use an index. `=` on text is one, and `@@` is not.
create table fact_terms (
    workspace text not null,
    term text collate "C" not null,
    key bigint not null,
    audience text not null,
    primary key (workspace, term, audience, key)  -- so a small audience reads only its own
);

call spola_enclose('fact_index');
call spola_enclose('fact_terms');
