-- The spaces that a command made. Those that the settings name are read from there.
create table spaces (
    workspace text not null references workspaces,
    repo text not null,
    terms jsonb not null,
    created_at timestamptz not null default now(),
    primary key (workspace, repo)
);

-- Which Worker reads which card. Its notes are a step of the card.
create table card_reviews (
    workspace text not null,
    worker_id text not null,
    card_id text not null,
    verdict text check (verdict in ('pass', 'send_back', 'none')),  -- NULL while it reads
    primary key (workspace, worker_id),
    unique (workspace, card_id),  -- a card is one commit, and is reviewed once
    foreign key (workspace, worker_id) references workers,
    foreign key (workspace, card_id) references cards
);

create index cards_of_space on cards (workspace, (proposal ->> 'repo'), created_at) where kind = 'merge';

call spola_enclose('spaces');
call spola_enclose('card_reviews');
