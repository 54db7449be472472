-- Someone who may command Spola in a chat, and is no member, as `source:user` in lower case.
alter table sign_ins rename slack_user to identity;
alter table sign_ins alter identity type text using 'slack:' || lower(identity);

drop index triggers_in_dm;
create index triggers_in_private on triggers (workspace, author, audience)
    where starts_with(audience, 'private:') and not automated;
