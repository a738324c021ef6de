from undermark.cli.command import Commands


def register(commands: Commands) -> None:
    pass
