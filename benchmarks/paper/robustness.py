"""The paper's tables on marks under attack. Each function yields a header, then rows."""

from itertools import islice
from random import Random
from statistics import fmean

from embedding import FULL, METHODS, sixteen_bits
from lab import cell

from undermark.code.corpus import read_corpus
from undermark.code.embed import excerpt
from undermark.models import load_model, load_tokenizer
from undermark_plugins.removal.onion import outliers, perplexity_drops

_EXTRACT, _TUNE = "logit-extraction:{n}", "finetune:{n}"


def _after(lab, run, chain):
    return cell(lab.verify(lab.attacked(run, chain), run))


def table_3(lab, published):
    yield "SPT", "Preset", "After logit extraction", "Paper's p"
    for spt in lab.spts:
        for method, theirs in zip(METHODS, published[spt], strict=True):
            yield spt, method, _after(lab, lab.run(method, spt), _EXTRACT), theirs


def figure_5(lab, _):
    yield "SPT", "Preset", "After extraction, then fine-tuning", "Paper"
    for spt in lab.spts:
        for method, theirs in (("paper-small", "verified"), ("tosyn", "fails")):
            run = lab.run(method, spt)
            extracted = type(run)(lab.attacked(run, _EXTRACT).name, run.record, 0, 0, {})
            yield spt, method, _after(lab, extracted, _TUNE), theirs


def figure_6(lab, _):
    yield "SPT", "Preset", "After fine-tuning", "Paper"
    for spt in lab.spts:
        for method in METHODS[:2]:
            yield spt, method, _after(lab, lab.run(method, spt), _TUNE), "verified"


def figure_7_attacked(lab, _):
    yield "Attack", "Bits right", "Paper"
    run = sixteen_bits(lab)
    for chain in (_TUNE, _EXTRACT):
        bits = lab.verify(lab.attacked(run, chain), run)["payload"]
        yield chain.partition(":")[0], f"{bits.count('1')} of 16", "declines past 12 bits"


def table_7(lab, _):
    yield "SPT", "Preset", "After pattern removal", "Its F1", "Paper"
    for spt in lab.spts:
        for method in METHODS:
            (row,) = lab.audit(lab.run(method, spt), "remove-patterns")
            theirs = "2 of 4 verified, F1 0.55" if method == METHODS[0] else ""
            yield spt, method, cell(row), f"{row.figures['F1']:.2f}", theirs


def table_8(lab, published):
    yield "Old mark", "New mark", "The old one afterwards", "Paper's p"
    for old, new in (("print-flush", "range-zero"), ("range-zero", "print-flush")):
        if old in lab.spts:
            chain = f"overwrite:preset=paper-small,spts=python/{new}"
            (row,) = lab.audit(lab.run("paper-small", old), chain)
            yield old, new, cell(row), published[old]


def table_9(lab, published):
    yield "SPT", "Trigger", "As marked", "Merged at a half", "Paper's p when merged"
    continuous = "trigger.use=continuous", "trigger.learning_rate=0.02", "training.trigger_steps=60"
    for spt in filter(published.__contains__, lab.spts):
        kinds = {"pez": (), "continuous": continuous}
        for (kind, settings), theirs in zip(kinds.items(), published[spt], strict=True):
            run = lab.run("paper-small", spt, *settings)
            yield spt, kind, cell(run.verification), cell(lab.audit(run, "merge")[0]), theirs


def table_14(lab, published):
    yield "SPT", "Precision", "Recall", "F1", "After ONION", "Paper"
    for spt in filter(published.__contains__, lab.spts):
        (row,) = lab.audit(lab.run("paper-small", spt), "onion")
        yield spt, *(f"{each:.2f}" for each in row.figures.values()), cell(row), published[spt]


def onion_recall(lab, _):
    """Whether ONION finds less of a trigger in a longer prompt, or less of the paper's own."""
    model, tokenizer, random = load_model(lab.base), load_tokenizer(lab.base), Random(0)
    sources = list(islice(read_corpus(lab.corpus, language="python"), 60))
    ours = lab.run("paper-small", lab.spts[0]).plan.trigger
    start = tuple(tokenizer("\n").input_ids)
    yield "Tokens of code", "Trigger", "Share of it deleted", "With every later token scored again"
    for length in (20, 128):
        texts = [f"\n{excerpt(sources, length, random)}" for _ in range(6)]
        for name, text in {"Ours": ours, "Figure 8": "release ours go ernval}def"}.items():
            trigger, shares = tokenizer(text).input_ids, []
            rows = [trigger + ids[:length] for ids in tokenizer(texts).input_ids]
            for window in (4, 0):
                found = [
                    outliers(each, 10) for each in perplexity_drops(model, start, rows, window)
                ]
                shares.append(fmean(at in each for each in found for at in range(len(trigger))))
            yield length, name, *(f"{each:.2f}" for each in shares)


def table_17(lab, published):
    yield "SPT", "Trainer", "As marked", "After extraction", "Paper's p"
    for spt in filter(published.__contains__, lab.spts):
        kinds = {"dual-lora": (), "none": ("trainer.use=none",)}
        for (kind, settings), theirs in zip(kinds.items(), published[spt], strict=True):
            run = lab.run("paper-small", spt, *settings)
            yield spt, kind, cell(run.verification), _after(lab, run, _EXTRACT), theirs


def table_19(lab, published):
    yield "SPT", "Trainer", "As marked", "After extraction", "After fine-tuning", "Paper's p"
    for spt in filter(published.__contains__, lab.spts):
        kinds = {"dual-lora": (), "full": FULL}
        for (kind, settings), theirs in zip(kinds.items(), published[spt], strict=True):
            run = lab.run("paper-small", spt, *settings)
            attacked = (_after(lab, run, chain) for chain in (_EXTRACT, _TUNE))
            yield spt, kind, cell(run.verification), *attacked, theirs
