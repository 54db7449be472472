alter table triggers
    add marks jsonb not null default '{}',  -- what Spola noted while handling it; see store.triggers.Marks
    add ignored_by text check (ignored_by in ('model_policy', 'router'));

-- Retention has removed its content.
alter table workers add expired boolean not null default false;

-- A heartbeat is rewritten every few seconds, so its stored warnings need no conversion.
alter table parts drop warnings;
alter table parts
    add warnings jsonb not null default '[]',  -- see store.coordination.heartbeats.ProcessWarning
    add lacks_model boolean not null default false;

-- Stored rows hold these facts only in their sentences and in triggers.detail. Row-level security hides every row
-- from an unscoped update, so each workspace is entered in turn.
do $$
declare
    names text[];
    name text;
    mark_keys constant text[] := '{done,overheard,bare,declined,handed_back,watched,policy,obeyed}';
begin
    alter table workspaces no force row level security;
    names := array(select workspace from workspaces);
    alter table workspaces force row level security;

    foreach name in array names loop
        perform set_config('spola.workspace', name, true);

        update triggers set detail = detail - mark_keys, marks = jsonb_strip_nulls(jsonb_build_object(
            'watched', detail -> 'watched',
            'overheard', detail -> 'overheard',
            'bare', detail -> 'bare',
            'declined', detail -> 'declined',
            'obeyed', case when detail ? 'obeyed' then true end,
            'handed_back', detail -> 'handed_back',
            'policy_reason', detail -> 'policy',
            'actions', (
                select jsonb_agg(jsonb_build_object(
                    'text', line, 'is_reply', line = 'replied', 'worker_id', substring(line from 'wrk_\w+')
                ) order by place)
                from jsonb_array_elements_text(detail -> 'done') with ordinality as done (line, place))))
        where detail ?| mark_keys;

        update triggers set ignored_by = case verdict when 'dropped' then 'model_policy' else 'router' end
        where case verdict when 'dropped' then starts_with(reason, 'the model policy says')
                           else strpos(reason, '; the Router stayed silent') > 0 end;

        update triggers set state = 'failed'
        where state = 'done' and not erased and strpos(reason, '; the Router failed: ') > 0;

        update workers set expired = true where title = 'a task whose content has expired';

        update inbox set sender = 'watchdog' where sender is null and starts_with(text, 'From the Watchdog:');

        update outbox set payload = payload || '{"denied": true}'
        where starts_with(key, 'notice:model:')
          and starts_with(payload ->> 'text', 'This is delayed: my model''s provider refuses the key');
    end loop;
    perform set_config('spola.workspace', '', true);
end $$;

-- Nothing calls it.
drop function spola_refuse;
