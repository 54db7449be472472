"""`spola agents …`"""

import typer

app = typer.Typer(no_args_is_help=True, help="List, install and publish agents.", rich_markup_mode=None)
