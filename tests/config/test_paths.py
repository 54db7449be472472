import pytest

from config.process import paths


@pytest.mark.parametrize(("before", "after"), [(0o755, 0o700), (0o1777, 0o1777)])
def test_a_data_folder_that_was_made_beforehand_is_closed_to_other_users(tmp_path, before, after):
    (home := tmp_path / "data").mkdir()
    (home / "mirrors").mkdir()
    home.chmod(before)
    paths.make_data_folder(home)
    assert home.stat().st_mode & 0o7777 == after
    assert home.stat().st_mode & (home / "mirrors").stat().st_mode & 0o011 == 0
