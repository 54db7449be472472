-- How far each source has been read.
create table cursors (
    workspace text not null references workspaces,
    name text not null,
    position jsonb not null,
    primary key (workspace, name)
);
call spola_enclose('cursors');
