"""`undermark plugins`."""

from typing import Any

from undermark.cli.command import Arguments, Commands, command, show


def register(commands: Commands) -> None:
    command(commands, "plugins", _plugins)


def _plugins(arguments: Arguments) -> int:
    """List every installed component, with its options."""
    import json

    from undermark.options import describe
    from undermark.registry import KINDS

    listing: list[dict[str, Any]] = []
    lines = []
    for kind in KINDS:
        lines.append(f"{kind.label}s")
        for name, component in kind.all().items():
            summary, options = describe(component)
            origin = kind.origin(name)
            listing.append(
                {
                    "kind": kind.label,
                    "name": name,
                    "distribution": origin,
                    "summary": summary,
                    "options": options,
                }
            )
            lines.append(f"  {name} ({origin})  {summary}".rstrip())
            lines += [
                f"      {each['name']} = {json.dumps(each['default'], default=str)}  {each['help']}"
                for each in options
            ]
    show(arguments, listing, "\n".join(lines))
    return 0
