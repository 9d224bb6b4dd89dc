from hubtune.store import jobs
from hubtune.store.news import Cursor, news_after
from hubtune.store.states import add_event, lock_job
from tests.support.store_calls import StoreCalls


def test_each_cursor_gets_its_own_events_and_the_end_only_after_the_last(store, store_settings):
    call = StoreCalls(store, store_settings)
    long, quiet = call.queue(), call.queue()
    with store.write() as session:
        job = lock_job(session, long)
        for _ in range(557):
            add_event(session, job, "progress", {})
    call(jobs.cancel, long)
    cursors = [Cursor(long, after) for after in (*range(0, 561, 8), 900)]
    found = call(news_after, [*cursors, Cursor(quiet, 1), Cursor(quiet, 2), Cursor("gone", 0)])

    for cursor in cursors:
        news = found.pop(cursor)
        assert [event.id for event in news.events] == [*range(cursor.after + 1, 561)][:500]
        assert (news.has_more, news.ended) == (cursor.after < 60, cursor.after >= 60)
    assert {cursor: (len(news.events), news.ended) for cursor, news in found.items()} == {
        (quiet, 1): (1, False),
        ("gone", 0): (0, True),
    }
