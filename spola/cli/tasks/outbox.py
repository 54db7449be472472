"""`spola outbox …`"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from config.errors import SpolaError
from spola.cli import output
from spola.cli.options import AsJson, ConfigFile, WorkspaceName, transaction

if TYPE_CHECKING:
    from store.outbox import Row

app = typer.Typer(help="Read posts that were shortened or held back.", rich_markup_mode=None, no_args_is_help=True)


@app.command()
def show(
    what: Annotated[str, typer.Argument(metavar="ID", help="A post's id, or a thread's for all of its posts.")],
    config: ConfigFile = None,
    workspace: WorkspaceName = None,
    json: AsJson = False,
) -> None:
    """Print a post whole."""
    with transaction(config, workspace) as tx:
        from store import outbox

        rows = [row for row in outbox.posts(tx, what.strip()) if row.payload and not row.payload.get("secret")]
    if not rows:
        raise SpolaError(f"there is no post {what[:40]} on record; it may have been erased")
    posts = [_shape(row) for row in rows]
    if json:
        output.as_json(posts)
        return
    for post in posts:
        if len(posts) > 1:
            output.say(f"── {post['at'].astimezone():%F %T} {post['id']} {post['state']}", "dim")
        output.say(post["text"])


def _shape(row: "Row") -> dict[str, Any]:
    return {"id": row.id, "thread": row.thread_id, "state": row.state, "at": row.created_at, "text": row.text}
