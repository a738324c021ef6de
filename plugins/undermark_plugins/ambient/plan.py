"""The ambient mark's plan. Records of formats 1 and 2 are read as one too."""

from attrs import field, frozen, validators

from undermark.marks.format2 import Passage, check_damping, check_size
from undermark_plugins.free_text.plan import TextPlan

FEATURES = 512
"""The most numbers that tokens share."""
_MOST_TOKENS = 2**18


@frozen
class AmbientPlan:
    passages: tuple[Passage, ...]
    damping: float
    """The passage test counts a token half if it is seen this often, and fully if far more."""
    text: TextPlan | None = None
    """Records of formats 1 and 2 have none."""
    shared: float = field(default=0.0, validator=[validators.ge(0), validators.le(1)])
    """The part of the lean's variance that like tokens share. Plans of version 1 have none."""
    signs: dict[str, str] = field(
        factory=dict,
        validator=validators.deep_mapping(
            value_validator=validators.matches_re(f"([0-9a-f]{{2}}){{1,{FEATURES // 8}}}"),
            mapping_validator=validators.max_len(_MOST_TOKENS),
        ),
    )
    """For each token that a passage expects, which of its features are positive, as bits in hex."""

    def __attrs_post_init__(self) -> None:
        check_damping(self.damping)
        check_size(passages=self.passages)


def feature_label(index: int) -> str:
    """The label under which a shared number is drawn. A token's own is drawn under its text."""
    return f"<feature {index}>"
