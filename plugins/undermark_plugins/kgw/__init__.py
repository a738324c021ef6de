"""Green-list text marks, after Kirchenbauer et al. (2023)."""

from collections.abc import Iterable

from undermark.hookspecs import hookimpl
from undermark.text.protocols import TextScheme

UNDERMARK_API = 1


@hookimpl
def undermark_text_schemes() -> Iterable[type[TextScheme]]:
    from undermark_plugins.kgw import schemes
    from undermark_plugins.kgw.foreign import Transformers

    return (
        schemes.Ordered,
        schemes.Layered,
        schemes.LeftHash,
        schemes.SelfHash,
        schemes.VariableWidth,
        schemes.Window,
        schemes.MultiKey,
        Transformers,
    )
