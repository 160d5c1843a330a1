def test_the_queue_pages_say_where_the_work_waits(admin):
    assert "only wakes a worker" in admin.get("/queues/").text


def test_without_redis_they_say_that_workers_poll(admin, settings):
    settings.RQ_QUEUES = {}
    text = admin.get("/queues/").text
    assert ("Workers poll PostgreSQL" in text, "only wakes a worker" in text) == (True, False)
