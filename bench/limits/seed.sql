insert into threads (id, source, key, address, audience)
select 'thr_seed' || n, 'slack', 'slack:T0TEAM:C0GENERAL:' || n,
       jsonb_build_object('channel', 'C0GENERAL', 'thread_ts', n || '.000000'), 'team'
from generate_series(0, cast(:triggers as integer) / 5) n;

insert into triggers (id, key, ref, lane, thread_id, source, kind, author, author_name, title, text, at, automated,
                      detail, audience, state, verdict, reason, received_at)
select 'trg_seed' || n, 'slack:seed:' || n, 'slack:seed:' || n, 'slack:C0GENERAL', 'thr_seed' || n / 5, 'slack', 'message',
       'U0MEMBER', 'Member One', '', 'Message ' || n || repeat(' about the checkout', 6), at, false,
       jsonb_build_object('channel', 'C0GENERAL', 'channel_type', 'channel', 'ts', n || '.000000'),
       'team', 'done', 'explicit', 'it is addressed to Spola', at
from generate_series(1, cast(:triggers as integer)) n,
     lateral (select now() - make_interval(mins => cast(:triggers as integer) - n) as at) t;

insert into sessions (id, role, audience, state, created_at, updated_at)
select 'wrk_seed' || n, 'worker', 'team', :state, at, at
from generate_series(1, cast(:workers as integer)) n,
     lateral (select now() - make_interval(mins => 10 * (cast(:workers as integer) - n)) as at) t;

insert into workers (id, trigger_id, thread_id, requester, requester_name, title, brief, mandate, reach, branch, steps)
select 'wrk_seed' || n, 'trg_seed' || t, 'thr_seed' || t / 5, 'U0MEMBER', 'Member One', 'Task ' || n, 'Look into it.',
       '{"repos": [], "write": false}', 'team', 'spola/task-' || n, 1
from generate_series(1, cast(:workers as integer)) n,
     lateral (select n * (cast(:triggers as integer) / cast(:workers as integer)) as t) t;

insert into subscriptions (thread_id, worker_id) select thread_id, id from workers where id like 'wrk_seed%';

insert into entries (session_id, seq, kind, body)
select id, seq, kind, json_build_object('kind', kind, 'text', repeat('Some words. ', 20))
from workers, (values (1, 'note'), (2, 'reply')) log (seq, kind) where id like 'wrk_seed%';

insert into outbox (id, key, lane, kind, thread_id, trigger_id, worker_id, audience, payload, urgent, state, created_at)
select 'out_' || id, 'seed:' || id, thread_id, 'say', thread_id, trigger_id, id, 'team', '{"text": "Which one?"}', false,
       'sent', updated_at
from workers join sessions using (workspace, id) where id like 'wrk_seed%';
