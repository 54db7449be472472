-- Ninety days of a busy team, as made-up rows. The last Triggers and Workers are the newest.
insert into threads (workspace, id, source, key, address, audience)
select 'acme', 'thr_' || lpad(n::text, 12, '0'), 'slack', 'seed:' || lpad(n::text, 12, '0'),
       jsonb_build_object('channel', 'C' || n % 20), case when n % 20 = 0 then 'private:slack:D' || n % 1000 else 'team' end
from generate_series(0, {triggers} / 5) n;

insert into triggers (workspace, id, key, ref, lane, thread_id, source, kind, author, author_name, title, text, at, automated,
                      detail, audience, state, verdict, reason, marks, ignored_by, received_at)
select 'acme', 'trg_' || id, 'seed:' || id, 'seed:' || id, 'slack:C' || n / 5 % 20, 'thr_' || lpad((n / 5)::text, 12, '0'),
       'slack', 'message', case when n % 50 = 0 then 'UADA' else 'U' || n % 50 end, 'Person ' || n % 50, '',
       'The deploy of service ' || n % 97 || ' looks slow again since this morning; could somebody look at build ' || md5(id),
       at, false,
       jsonb_build_object('channel', 'C' || n / 5 % 20, 'channel_name', 'room' || n / 5 % 20,
                          'channel_type', case when n / 5 % 20 = 0 then 'im' else 'channel' end),
       case when n / 5 % 20 = 0 then 'private:slack:D' || n / 5 % 1000 else 'team' end, 'done',
       case when n % 25 = 0 then 'explicit' else 'dropped' end,
       case when n % 25 = 0 then 'a mention; replied' when n % 3 = 0 then 'the model policy says ignore: it is chatter'
            else 'it is not addressed to Spola' end,
       jsonb_build_object('watched', true), case when n % 25 <> 0 and n % 3 = 0 then 'model_policy' end, at
from generate_series(1, {triggers}) n, lpad(n::text, 12, '0') id,
     lateral (select now() - interval '90 days' * (1 - n::float / {triggers}) as at) t;

create temporary table made as
select n, 'wrk_' || lpad(n::text, 12, '0') as id, 'trg_' || lpad(t::text, 12, '0') as trigger_id,
       'thr_' || lpad((t / 5)::text, 12, '0') as thread_id, now() - interval '90 days' * (1 - n::float / {workers}) as at,
       case when n > {workers} - 20 then 'running' when n > {workers} - 200 then 'waiting'
            when n % 10 = 0 then 'failed' else 'done' end as state
from generate_series(1, {workers}) n, lateral (select n * ({triggers} / {workers}) - 25 as t) request;

insert into sessions (workspace, id, role, audience, state, lease_until, created_at, updated_at)
select 'acme', id, 'worker', case when n % 20 = 1 then 'private:slack:D1' else 'team' end, state,
       case when state = 'running' then now() + interval '1 day' end, at, at from made;

insert into workers (workspace, id, parent, trigger_id, thread_id, requester, requester_name, title, brief, repo, mandate, reach,
                     branch, pushed_sha, pull_state, outcome)
select 'acme', id, case when n % 10 = 5 then 'wrk_' || lpad((n - 1)::text, 12, '0') end, trigger_id, thread_id,
       case when n % 7 = 0 then 'UADA' else 'U' || n % 50 end, 'Person ' || n % 50, 'Speed up service ' || n, repeat('Look. ', 100),
       {repo}, jsonb_build_object('repos', jsonb_build_array({repo}::text)), 'team', 'spola/' || id,
       case when n % 3 > 0 then md5(id) end, case when n % 3 = 1 and state = 'done' then 'merged' end,
       repeat('It is quicker now. ', 20) from made;

insert into subscriptions (workspace, thread_id, worker_id) select 'acme', thread_id, id from made;
insert into spend select 'acme', 'task:' || id, n % 499 / 100.0, 0 from made;
insert into verdicts (workspace, worker_id, judge, action, reason, judged, landed, at)
select 'acme', id, 'model', case when (n + k) % 30 = 0 then 'nudge' else 'fine' end, 'It is advancing.', k, k, at
from made, generate_series(1, 3) k;

-- Ten steps for each Worker, and a thousand for the newest.
insert into entries (workspace, session_id, seq, kind, body, at)
select 'acme', id, k, case when k % 2 = 1 then 'reply' else 'result' end,
       case when k % 2 = 1
            then json_build_object('kind', 'reply', 'text', 'I run the **tests** next.', 'calls', json_build_array(
                     json_build_object('id', 'c' || k, 'name', 'shell', 'arguments', json_build_object('command', 'pytest')::text)))
            else json_build_object('kind', 'result', 'call_id', 'c' || k - 1,
                                   'text', repeat(E'test_service.py::test_it PASSED\n', case when n = {workers} then 200 else 4 end))
       end, at
from made, generate_series(1, case when n = {workers} then 2000 else 20 end) k;

-- One call for each of those steps, and one of the policy or the Router for every ten Triggers.
insert into model_calls (workspace, session_id, role, model, input_tokens, cached_tokens, cache_write_tokens, output_tokens, cost,
                         seconds, at)
select 'acme', case when k <= 10 then id end, case when k <= 10 then 'worker' when k <= 14 then 'router' else 'policy' end,
       'made-up', 9000, 6000 + n % 2000, 0, 200, 0.02, 0.5 + (n + k) % 70 / 10.0, at from made, generate_series(1, 20) k;

insert into outbox (workspace, id, key, lane, kind, thread_id, trigger_id, worker_id, audience, payload, urgent, state, error,
                    created_at)
select 'acme', 'out_' || n || '_' || k, 'say:' || n || ':' || k, thread_id, 'say', thread_id, trigger_id, id, 'team',
       jsonb_build_object('text', repeat('It is quicker now. ', 10)), false, case when k = 1 then 'withheld' else 'sent' end,
       case when k = 1 then 'shadow mode' end, at from made, generate_series(1, 5) k;

insert into cards (workspace, id, kind, state, title, content, proposal, audience, worker_id, key, created_at)
select 'acme', 'crd_' || right(id, 12), 'merge', case when n > {workers} - 200 then 'proposed' else 'merged' end,
       'Speed up service ' || n, E'diff --git a/a.py b/a.py\n@@ -0,0 +1,300 @@\n' || repeat(E'+cache[key] = load(key)\n', 300),
       jsonb_build_object('repo', {repo}::text, 'branch', 'spola/' || id, 'base', 'main', 'sha', md5(id)), 'team', id,
       'merge:' || id, at from made where n % 2 = 0;
insert into card_steps (workspace, card_id, state, actor, note, at) select 'acme', id, state, 'Ada', '', created_at from cards;
