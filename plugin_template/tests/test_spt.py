from undermark.code.rewriting import rewrite_all
from undermark.code.source import Source
from undermark.registry import LANGUAGES, SPTS
from undermark.testing import check_spt

PROGRAM = b"""
def stop(n):
    if n: return; print("unreached")
    yield n
    return

async def stream():
    yield
    return

result = [list(stop(n)) for n in range(2)]
"""


def test_it_is_installed_and_conforms():
    check_spt("python/return-none")


def test_a_marked_program_does_the_same():
    source = Source(PROGRAM, LANGUAGES.get("python"))
    marked = rewrite_all(source, [SPTS.get("python/return-none")]).data
    assert marked.count(b"return None") == 2
    before, after = {}, {}
    exec(PROGRAM, before)
    exec(marked, after)
    assert before["result"] == after["result"] == [[0], []]
