-- The repositories in which a key may ask for work.
alter table keys add spaces text[] not null default '{}';

-- When a spent token was first used. A refresh token is honoured a little longer, for its client's other windows.
alter table oauth_tokens add spent_at timestamptz;

create index mcp_sessions_of_credential on mcp_sessions (workspace, credential, created_at);
