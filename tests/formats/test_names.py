from config.renamed import RENAMED
from config.settings import Settings
from tests.formats import names


def test_no_released_name_is_gone():
    released = names.released()
    assert {name.split()[0] for name in released} >= {"command", "setting", "route", "tool", "mcp"}
    assert sorted(released - names.today()) == []


def test_c2_each_former_name_leads_to_a_key_of_today():
    known = dict(names.keys_of(Settings))
    for was, now in RENAMED.items():
        assert was not in known and f"{was.rpartition('.')[0]}.{now}" in known
