"""The `text` commands."""

import json
from contextlib import redirect_stdout
from functools import cache, partial
from io import StringIO
from pathlib import Path
from pydoc_data.topics import topics

import baselines
from job import Job
from transformers import AutoConfig, AutoTokenizer, WatermarkDetector, WatermarkingConfig

from undermark.cli import main
from undermark.text import Detector, Key, Sampling, Writer

PROSE = " ".join(" ".join(topics.values()).split())
TOKENS = 200
SAMPLED = {"do_sample": True, "min_new_tokens": TOKENS}


@cache
def rows(count):
    """A file of prompts and of texts of about 200 tokens, with the two as lists."""
    starts = [n * 613 % (len(PROSE) - 600) for n in range(count)]
    prompts, texts = ([PROSE[at : at + size] for at in starts] for size in (40, 600))
    lines = (json.dumps({"prompt": p, "text": t}) for p, t in zip(prompts, texts, strict=True))
    (path := Path(f"{count}.jsonl")).write_text("\n".join(lines))
    return path, prompts, texts


@cache
def key():
    Key.new("base").save("key.json")
    return Key.load("key.json")


@cache
def stolen():
    with redirect_stdout(StringIO()):
        main(f"{steal_line(rows(250)[0])} --out stolen.json".split())
    return "stolen.json"


def steal_line(path):
    return f"text steal --marked {path} --unmarked {path} --tokenizer base"


def keygen():
    theirs = partial(AutoTokenizer.from_pretrained, "base")
    line = "text keygen out/key --tokenizer base"
    yield Job("", line, lambda: Key.new("base").save("out/key"), theirs)


def write(prompts):
    return Writer("base").write(prompts, key(), Sampling(stop=False))


def generate():
    key()
    marking = {"watermarking_config": WatermarkingConfig(), **SAMPLED}
    for count, part in ((1, 1), (320, 32)):
        path, prompts, _ = rows(count)
        line = f"text generate base --key key.json --prompts {path} --out out/texts --no-stop"
        theirs = partial(baselines.generate, "base", prompts[:part], TOKENS, **marking)
        yield Job(f"{count} × {TOKENS} tokens", line, partial(write, prompts), theirs, count / part)


def detect_in_transformers(texts):
    tokenizer = AutoTokenizer.from_pretrained("base")
    config = AutoConfig.from_pretrained("base", bos_token_id=0)  # it fails on a model without one
    detector = WatermarkDetector(config, "cpu", WatermarkingConfig())
    return [detector(tokenizer(text, return_tensors="pt").input_ids) for text in texts]


def detect_all(texts):
    return list(Detector(key()).detect_all(texts))


def detect():
    key()
    for count, part in ((1, 1), (10_000, 100)):
        path, _, texts = rows(count)
        ours, theirs = partial(detect_all, texts), partial(detect_in_transformers, texts[:part])
        line = f"text detect {path} --key key.json"
        yield Job(f"{count:,} × {TOKENS} tokens", line, ours, theirs, count / part)


def tokenize(texts):
    return AutoTokenizer.from_pretrained("base")(texts)


def steal():
    for count, part in ((250, 250), (25_000, 2500)):
        path, _, texts = rows(count)
        line, theirs = f"{steal_line(path)} --out out/stolen", partial(tokenize, texts[:part] * 2)
        yield Job(f"{count:,} replies", line, None, theirs, count / part)


def spoof():
    for count, part in ((1, 1), (320, 32)):
        path, prompts, _ = rows(count)
        line = f"text spoof base --stolen {stolen()} --prompts {path} --out out/texts --no-stop"
        theirs = partial(baselines.generate, "base", prompts[:part], TOKENS, **SAMPLED)
        yield Job(f"{count} × {TOKENS} tokens", line, None, theirs, count / part)


def scrub():
    for count in (1, 100):
        line = f"text scrub base --stolen {stolen()} --texts {rows(count)[0]} --out out/texts"
        theirs = partial(baselines.read, "base", count, TOKENS)
        yield Job(f"{count} × {TOKENS} tokens", line, None, theirs)


def evaluate():
    path, prompts, _ = rows(32)
    trial = " ".join(f"--set trial.{name}=8" for name in ("spoofs", "scrubs", "judged"))
    theirs = partial(baselines.generate, "base", prompts, TOKENS, **SAMPLED)
    for count in (32, 320):
        line = f"text evaluate base --prompts {path} --queries {count} --out out {trial}"
        line += " --attack stealing --set trial.runs=1 --set trial.curve=0"
        yield Job(f"{count} queries", line, None, theirs, 2 * count / len(prompts))


JOBS = {
    f"text {jobs.__name__}": jobs
    for jobs in (keygen, generate, detect, steal, spoof, scrub, evaluate)
}
