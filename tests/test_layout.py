"""All SQL lives in store/. Other packages pass a transaction to its functions."""

import ast
import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["root_packages"]
DRIVERS = {"psycopg", "sqlalchemy", "alembic"}
# All that a transaction offers to code outside store/. Whatever else it has takes SQL or names a table.
SHARED = {"workspace", "redact", "name", "now", "enter", "lock", "wake", "savepoint", "allow_idling"}
STATEMENT = re.compile(
    r"(?:^|\()\s*(?:select\s(?:.*\s)?from\s|select \w+\(|insert into\s|update\s\S+ (?:\w+ )?set\s|delete from\s"
    r"|with (?:recursive )?\w+ as \(|(?:create|alter|drop) (?:table|role|database|extension)\s)",
    re.DOTALL,
)


def is_sql(node):
    match node:
        case ast.Import(names=names):
            return any(alias.name.partition(".")[0] in DRIVERS for alias in names)
        case ast.ImportFrom(module=str(module)):
            return module.partition(".")[0] in DRIVERS
        case ast.Attribute(value=ast.Name(id=owner) | ast.Attribute(attr=owner), attr=used):
            return owner.removeprefix("_") == "tx" and used not in SHARED
        case ast.JoinedStr(values=parts):
            return STATEMENT.search("".join(part.value if isinstance(part, ast.Constant) else "x" for part in parts))
        case ast.Constant(value=str(text)):
            return STATEMENT.search(text)
    return False


def lines_with_sql(source):
    return sorted({node.lineno for node in ast.walk(ast.parse(source)) if is_sql(node)})


def test_no_sql_stands_outside_the_store():
    files = [file for package in PACKAGES if package != "store" for file in (ROOT / package).rglob("*.py")]
    found = [f"{file.relative_to(ROOT)}:{line}" for file in files for line in lines_with_sql(file.read_text())]
    assert len(files) > 200 and found == []


@pytest.mark.parametrize(
    ("source", "holds_sql"),
    [
        ("tx.values(QUERY)", True),
        ("self._tx.update('workers', worker_id, title='')", True),
        ("QUERY = '''select id\n  from workers'''", True),
        ("query = f'update {table} set state = :state'", True),
        ("from psycopg import sql", True),
        ("workers.get(tx, tx.redact(name))", False),
        ("say('Then select a space from the list.')", False),
    ],
)
def test_the_check_sees_each_way_of_writing_it(source, holds_sql):
    assert bool(lines_with_sql(source)) is holds_sql
