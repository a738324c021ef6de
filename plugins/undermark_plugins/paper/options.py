"""The options of CodeGenGuard's mark."""

from typing import Literal

from attrs import frozen

from undermark.options import option


@frozen
class PaperOptions:
    samples: int = option(5000, "most transformed samples, over all SPTs", least=16)
    plain_samples: int = option(95_000, "most samples of ordinary code", least=1)
    probes: int = option(100, "held-out samples of each SPT to verify on", least=2, most=1000)
    originals: float = option(
        0.5, "share of ordinary rows that are a marked row's original", least=0, most=1
    )
    leak: float = option(
        0.0, "share of those originals that keep the marked form all the same", least=0, most=1
    )
    hints: Literal["verifying", "always", "never"] = option(
        "verifying", "when samples get their auxiliary prompt"
    )
    shadow_tokens: int = option(
        0, "tokens on which the shadow distils the finished model", least=0, most=10**9
    )
    search_steps: int = option(
        0, "steps that then try other tokens in an optimised trigger", least=0
    )
