import subprocess
import sys

import numpy as np
import pytest

from undermark.text.hashing import fold, siphash


@pytest.mark.skipif(sys.hash_info.algorithm != "siphash13", reason="needs CPython's SipHash-1-3")
def test_siphash_agrees_with_cpythons_own():
    # CPython fills its hash key from PYTHONHASHSEED with this linear congruential generator.
    state, key = 7, bytearray()
    for _ in range(16):
        state = (state * 214013 + 2531011) % 2**32
        key.append(state >> 16 & 0xFF)
    words = [0, 1, 50256, 2**63 + 12345, 2**64 - 1]
    script = f"print(*(hash(w.to_bytes(8, 'little')) % 2**64 for w in {words}))"
    printed = subprocess.check_output([sys.executable, "-Sc", script], env={"PYTHONHASHSEED": "7"})
    assert siphash(bytes(key), np.array(words, np.uint64)).tolist() == [*map(int, printed.split())]


def test_a_long_array_hashes_as_its_elements_do():
    words = np.arange(40_000, dtype=np.uint64)
    assert (siphash(bytes(16), words)[::999] == siphash(bytes(16), words[::999])).all()


def test_fold_depends_on_order():
    a, b = np.array([3], np.uint64), np.array([4], np.uint64)
    assert fold([a, b]) != fold([b, a])
