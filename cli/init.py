"""`tocsin init`: a settings file to start from."""

import os
from importlib.resources import files
from pathlib import Path

import click

from domain.errors import BadInput


@click.command()
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path), required=False)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def command(path: Path | None, force: bool) -> None:
    """Write a commented tocsin.toml: at PATH, at TOCSIN_CONFIG, or in this folder."""
    path = path or Path(os.environ.get("TOCSIN_CONFIG") or "tocsin.toml")
    text = (files("cli") / "init.toml").read_text(encoding="utf-8")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if isinstance(error, FileExistsError) and path.exists():
            raise BadInput(f"{path} exists, and was left alone; --force replaces it") from None
        raise BadInput(f"cannot write {path}: {error.strerror}") from None
    click.echo(f"Wrote {path}. Edit it, run `tocsin up`, and check it with `tocsin doctor`.")
