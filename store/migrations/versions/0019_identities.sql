-- Someone who may command Spola in a chat, and is no member, as `source:user` in lower case.
alter table sign_ins rename slack_user to identity;
alter table sign_ins alter identity type text using 'slack:' || lower(identity);

drop index triggers_in_dm;
create index triggers_in_private on triggers (workspace, author, audience)
    where starts_with(audience, 'private:') and not automated;

-- A Worker's report no longer waits for the Router's words. Row-level security hides every row from an unscoped
-- update, so each workspace is entered in turn.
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
        update outbox set state = 'pending', not_before = now() where state = 'held';
        update inbox set state = 'read'
        where trigger_id in (select id from triggers where source = 'worker' and state = 'queued');
        update triggers set state = 'done' where source = 'worker' and state = 'queued';
    end loop;
    perform set_config('spola.workspace', '', true);
end $$;
