from ports import audience
from ports.mandate import Mandate
from store.tasks import workers
from work.tasks.tree import create_worker


def test_the_board_holds_the_newest_live_workers_then_those_that_ended_today(database, make_trigger):
    past = {"old": ("waiting", 50), "new": ("waiting", 2), "ended": ("done", 1), "long ended": ("done", 25)}
    with database.tx("acme") as tx:
        request = make_trigger(tx)
        for title, (state, hours) in past.items():
            worker = create_worker(tx, request, title, "", None, Mandate())
            sql = (
                "update sessions set state = :state, updated_at = now() - make_interval(hours => :hours) where id = :id"
            )
            tx.run(sql, id=worker.id, state=state, hours=hours)
        create_worker(tx, request, "child", "", None, Mandate(), parent=worker)
        create_worker(tx, request, "quiet", "", None, Mandate(), quiet=True)
        assert [worker.title for worker in workers.board(tx, request.audience, 20)] == ["new", "old", "ended"]
        assert [worker.title for worker in workers.board(tx, request.audience, 1)] == ["new"]
        assert workers.board(tx, audience.PUBLIC, 20) == []
