-- The Router's board reads the newest few of each, however many Workers wait or have ended.
create index sessions_on_board on sessions (workspace, updated_at)
    where role = 'worker' and root is null and state not in ('done', 'failed', 'stopped');
create index sessions_ended on sessions (workspace, updated_at)
    where role = 'worker' and root is null and state in ('done', 'failed', 'stopped');
