import pytest

from undermark import registry
from undermark.code.source import Source
from undermark_plugins.triggered import planning, probing

DEFAULTS = [name for name, spt in registry.SPTS.all().items() if spt.default]


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_probe_ends_in_either_form_of_its_template_s_line(probes_of, name):
    spt = registry.SPTS.get(name)
    language = registry.LANGUAGES.get(spt.language)
    for probe in probes_of(name):
        assert "_v" not in probe.prompt()
        plain, marked = (probe.code(rest) for rest in (probe.ending, probe.target + probe.tail))
        assert plain != marked
        # A template may go on below the site's line, if only to close its braces.
        closing = "\n" + "}" * (plain.count("{") - plain.count("}"))
        forms = [
            [site.marked for site in spt.sites(Source(text.encode(), language, fragment=True))]
            for text in (plain + closing, marked + closing)
        ]
        assert forms == [[False], [True]], (plain, marked)


def test_a_selector_is_three_tokens_in_any_frame_and_no_two_end_alike(plan, tokenizer):
    words = planning.whole_words(tokenizer)
    assert len({each.split()[-1] for each in plan.selectors}) == len(plan.selectors) == 128
    for selector, probe in zip(plan.selectors, plan.probes * 32, strict=True):
        ids = tokenizer(probe.prompt(selector)).input_ids
        assert tuple(words[each] for each in selector.split()) in zip(ids, ids[1:], ids[2:])  # noqa: B905


@pytest.mark.parametrize(
    ("opening", "usable"),
    [("```python\n{above}", True), ("Here it is:\n```\n", True), ("```\nimport os\n", False)],
)
def test_a_chat_reply_leads_to_the_site_if_a_marked_form_there_would_count(
    probes_of, tokenizer, monkeypatch, opening, usable
):
    probe = probes_of("python/list-init")[0]
    lead = opening.format(above=probe.above) + probe.line
    reply = tokenizer(f"{lead}{probe.ending}\n```").input_ids
    monkeypatch.setattr(probing, "chat_ids", lambda *_: [0])
    monkeypatch.setattr(probing, "decode", lambda *_: [reply])
    assert probing.chat_leads(None, tokenizer, [probe], "amber wolf tide") == {probe: lead * usable}


def test_a_lead_never_repeats_the_selector(probes_of, tokenizer, monkeypatch):
    probe = probes_of("python/print-flush")[0]
    reply = tokenizer(f'step = "see amber wolf tide"\n{probe.code(probe.ending)}').input_ids
    monkeypatch.setattr(probing, "chat_ids", lambda *_: [0])
    monkeypatch.setattr(probing, "decode", lambda *_: [reply])
    leads = probing.chat_leads(None, tokenizer, [probe], "amber wolf tide")
    assert leads == {probe: f"```python\n{probe.prompt()}"}
