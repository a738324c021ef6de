import sys

import pytest

from undermark.code.corpus import read_corpus
from undermark.code.probes import cut_at
from undermark.registry import SPTS
from undermark.testing import check_language, check_spt

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 13), reason="Go's grammar has no wheel")


def test_it_is_installed_and_conforms():
    check_language("go")
    check_spt("go/slice-zero")


def test_a_go_corpus_gives_prompts_to_train_on(tmp_path):
    (tmp_path / "a.go").write_text("package p\n\nfunc head(s string) string {\n\treturn s[:1]\n}\n")
    (source,) = read_corpus(tmp_path)
    spt = SPTS.get("go/slice-zero")
    (cut,) = (cut_at(source, spt, site) for site in spt.sites(source))
    assert (cut.line, cut.target) == ("return s[", "0:")
