-- Ends a transaction whose statements were sent together, when one of them finds that the rest must not run.
create function spola_refuse(which text) returns void language plpgsql as $$
begin
    raise exception 'a row that this transaction requires is gone, such as its lease' using errcode = 'SP001', detail = which;
end $$;
