"""Prints docs/cli.md from the commands' own help."""

import click

from opsweep.cli import main

print("# Command reference\n\n`scripts/cli_reference.py` writes this page from each command's `--help`.")
root = click.Context(main, info_name="opsweep", terminal_width=100, **main.context_settings)
for name in ["", *main.list_commands(root)]:
    context = click.Context(main.get_command(root, name), root, name) if name else root
    print(f"\n## {context.command_path}\n\n```text\n{context.get_help()}\n```")
