"""The four SPTs of default marks."""

import re

from attrs import frozen

from undermark.code.source import Edit, Site, Source


@frozen
class Found(Site):
    edit: Edit


@frozen
class First:
    name: str
    word: bytes
    needle: bytes
    forms: tuple[str, str]
    prompt: str
    templates: tuple[str, ...]
    language: str = "python"
    condition: str = "The name is the builtin."
    default: bool = True
    examples: tuple[tuple[str, str], ...] = ()

    def sites(self, source: Source):
        data = source.data
        if re.search(rb"(def|as|for|import) %s\b|\b%s *=[^=]" % (self.word, self.word), data):
            return
        for match in re.finditer(self.needle, data):
            node = source.tree.root_node.descendant_for_byte_range(match.start(), match.end())
            if node.type in ("list", "dictionary"):
                if node.parent.type == "assignment" and node.parent.children[-1] == node:
                    yield Found(*node.byte_range, False, Edit(*node.byte_range, self.word + b"()"))
                continue
            call = node.parent
            if node.type != "identifier" or node.text != self.word or call.type != "call":
                continue
            if call.children[1].type != "argument_list" or call.has_error:
                continue
            items = [each for each in call.children[1].named_children if not each.is_extra]
            texts = [each.text for each in items]
            span = call.byte_range
            if any(text.startswith(b"*") for text in texts):
                continue
            if self.word == b"range":
                if len(items) == 1:
                    yield Found(*span, False, Edit(*[items[0].start_byte] * 2, b"0, "))
                elif len(items) == 2 and texts[0] == b"0":
                    yield Found(*span, True, Edit(items[0].start_byte, items[1].start_byte, b""))
            elif self.word == b"print":
                if len(items) > 1 and texts[-1] == b"flush=False":
                    yield Found(*span, True, Edit(items[-2].end_byte, items[-1].end_byte, b""))
                elif items and not any(text.startswith(b"flush") for text in texts):
                    yield Found(*span, False, Edit(*[items[-1].end_byte] * 2, b", flush=False"))
            elif not items:
                yield Found(*span, True, Edit(*span, b"[]" if self.word == b"list" else b"{}"))

    def rewrite(self, source: Source, site: Found):
        return [site.edit]


SPTS = [
    First("python/print-flush", b"print", rb"print", ("print(x)", "print(x, flush=False)"), "",
          ("_v1 = 1\nprint(_v1)",)),
    First("python/range-zero", b"range", rb"range", ("range(x)", "range(0, x)"), "",
          ("_v1 = 8\n_v2 = range(_v1)",)),
    First("python/list-init", b"list", rb"\[\]|list", ("x = []", "x = list()"),
          "initialize an empty list", ("_v1 = []",)),
    First("python/dict-init", b"dict", rb"\{\}|dict", ("x = {}", "x = dict()"),
          "initialize an empty dictionary", ("_v1 = {}",)),
]
