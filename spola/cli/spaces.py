"""`spola spaces …`"""

import typer

app = typer.Typer(no_args_is_help=True, help="Create spaces, and read their history.", rich_markup_mode=None)
