from tests.formats import names


def test_no_released_name_is_gone():
    released = names.released()
    assert {name.split()[0] for name in released} >= {"command", "setting", "route", "tool", "mcp"}
    assert sorted(released - names.today()) == []
