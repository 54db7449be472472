-- Someone who may command Spola in a chat, and is no member, as `source:user` in lower case.
alter table sign_ins rename slack_user to identity;
alter table sign_ins alter identity type text using 'slack:' || lower(identity);

drop index triggers_in_dm;
create index triggers_in_private on triggers (workspace, author, audience)
    where starts_with(audience, 'private:') and not automated;

-- Row-level security hides every row from an unscoped update, so each workspace is entered in turn.
do $$
declare
    names text[];
    name text;
begin
    alter table workspaces no force row level security;
    names := array(select workspace from workspaces);
    alter table workspaces force row level security;

    foreach name in array names loop
        perform set_config('spola.workspace', name, true);

        -- The fields that every source's messages have, from those that only Slack's and GitHub's had.
        update triggers set detail = detail || jsonb_build_object('message_id', detail -> 'ts')
        where source = 'slack' and detail ? 'ts';
        update triggers set detail = detail || '{"addressed": true}'
        where state = 'new' and (
            detail ->> 'app_mention' = 'true' or detail ->> 'channel_type' = 'im' or detail -> 'mentions' ? 'spola'
            or detail -> 'mentions' ?| array(select jsonb_array_elements_text(detail -> 'our_users')));

        -- A Worker's report no longer waits for the Router's words.
        update outbox set state = 'pending', not_before = now() where state = 'held';
        update inbox set state = 'read'
        where trigger_id in (select id from triggers where source = 'worker' and state = 'queued');
        update triggers set state = 'done' where source = 'worker' and state = 'queued';
    end loop;
    perform set_config('spola.workspace', '', true);
end $$;
