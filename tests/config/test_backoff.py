from config.process.backoff import retry_delay


def test_the_delay_doubles_up_to_its_limit():
    assert [retry_delay(failures, first=2, longest=30) for failures in range(1, 7)] == [2, 4, 8, 16, 30, 30]
    assert retry_delay(100_000) == 60


def test_a_wait_that_the_service_asks_for_may_pass_the_limit():
    assert (retry_delay(1, at_least=3600), retry_delay(4, at_least=5)) == (3600, 8)
