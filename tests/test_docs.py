"""Checks the manual against the product, and runs its examples on a tiny model.

A block of commands runs in an empty folder, as does a block of Python that imports undermark. The
files that it names come from STAND_INS. To leave a block out, put `<!-- not run -->` above it.
"""

import ast
import inspect
import json
import re
import runpy
import shlex
import shutil
import subprocess
import textwrap
import tomllib
from contextlib import chdir, suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

import pytest
from transformers import AutoModelForCausalLM

import undermark
from undermark import registry
from undermark.cli import main, parser
from undermark.code.rules import known_spts
from undermark.config import parse_settings
from undermark.files import require_new
from undermark.marks import record
from undermark.marks.embed import embedding
from undermark.marks.embed.settings import load_settings
from undermark.testing.tiny import CORPUS
from undermark_plugins.triggered import planning

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = runpy.run_path(str(ROOT / "docs" / "commands.py"))
COMMANDS = dict(REFERENCE["commands"](parser()))

# The first pattern that a word of an example fits says which file of `made` it stands for.
STAND_INS = {
    r"[\w-]*(secret|record)[\w-]*\.json": "record",
    r"[\w-]*evidence[\w-]*\.json": "evidence",
    r"[\w-]*key[\w-]*\.json": "key",
    r"stolen\.json": "stolen",
    r"(?i)(humaneval|mbpp|tasks)[\w.-]*": "tasks",
    r"[\w-]+\.(jsonl(\.gz)?|txt|md)": "rows",
    r"(numpy|rules)\.toml": "rules",
    r"[\w-]+\.toml": "config",
    r"\w+\.py": "app.py",
    r"src/?": "corpus",
    r"(?i)marked|\w*suspect|someone/[\w-]+": "marked",
    r"base|\w*MODEL|(?!python/|java|go/)[\w-]+/[\w.-]+": "base",
}
QUICK_EMBED = {
    "mark.selectors": 48,
    "mark.secret": 20,
    "mark.probes": 2,
    "mark.kinds": ["triggered"],
    "mark.spts": ["python/list-init", "python/dict-init"],
    "training.steps": 60,
    "training.passes": 6,
    "training.learning_rate": 0.005,
    "training.plain_tokens": 16,
    "training.fidelity": 0.1,
    "trainer.priming": 60,
}
QUICK_FLAGS = {"evaluate": "--set tokens=64 --set continuations=2 --set max_new_tokens=4"}
# These take long even on a tiny model, so they run only until they have checked their input.
SLOW = ("audit", "text evaluate")


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str
    runs: bool

    def __repr__(self):
        return f"{self.page}:{self.line}"


BLOCK = re.compile(
    r"(?m)^ *```(?P<language>.*)\n(?P<fenced>(?:.*\n)*?) *```$"
    r"|(?<=\n\n)(?P<indented>(?: {4}.*\n)+)"
)


def blocks(page):
    text = page.read_text("utf-8")
    for found in BLOCK.finditer(text):
        before, code = text[: found.start()], textwrap.dedent(found["fenced"] or found[0])
        language = "sh" if found["indented"] else found["language"]
        runs = not before.rstrip().endswith("<!-- not run -->")
        yield Block(page.name, before.count("\n") + 1, language, code, runs)


def lines(block):
    return block.text.replace("\\\n", " ").splitlines() if block.language in ("sh", "") else []


def prose(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def mentions(page):
    """Each line of a block of commands, and each piece of code in the prose."""
    spans = (" ".join(each.split()) for each in re.findall(r"`([^`]+)`", prose(page)))
    return [*(line for block in blocks(page) for line in lines(block)), *spans]


def command_of(line):
    return next((name for name in COMMANDS if f"{line} ".startswith(f"undermark {name} ")), None)


def words_of(line):
    words = shlex.split(line, comments=True)
    return words[: next((at for at, word in enumerate(words) if word[:1] in "|>&"), None)]


BLOCKS = [block for page in PAGES for block in blocks(page)]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def each_block(wanted):
    return pytest.mark.parametrize("block", [each for each in BLOCKS if wanted(each)], ids=repr)


@pytest.fixture(scope="module")
def reference():
    return REFERENCE["page"]()


def test_the_reference_is_up_to_date(reference):
    assert (ROOT / "docs" / "commands.md").read_text("utf-8") == reference, "run `make docs`"


def test_another_page_leads_to_each():
    linked = {name for page in PAGES for name in re.findall(r"([\w-]+\.md)[#)]", prose(page))}
    assert {page.name for page in PAGES[1:]} <= linked


@each_page
def test_links_resolve(page):
    text = re.sub(r"`[^`]+`", "code", prose(page))
    for target in re.findall(r'(?:\]\(|src=")(?!\w+:)([^)"]+)', text):
        file, _, anchor = target.partition("#")
        path = page.parent / (file or page.name)
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", prose(path).lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]


@each_page
def test_commands_and_flags_exist(page):
    anywhere = {flag for each in COMMANDS.values() for flag in each._option_string_actions}
    for line in mentions(page):
        flags = set(re.findall(r"(?<!\S)--[\w-]+", re.sub(r"\$\(.*?\)| -- .*", "", line)))
        if script := re.search(r"\bbenchmarks/[\w./]*\w", line):
            path = ROOT / script[0]
            assert path.exists(), line
            source = (path / "__main__.py" if path.is_dir() else path).read_text("utf-8")
            assert not [flag for flag in flags if flag not in source], line
        elif name := command_of(line):
            assert flags <= COMMANDS[name]._option_string_actions.keys(), line
        elif line.startswith("make "):
            assert f"\n{line.split()[1]}:" in (ROOT / "Makefile").read_text(), line
        elif line.startswith("--"):
            scripts = "".join(each.read_text("utf-8") for each in ROOT.glob("benchmarks/**/*.py"))
            assert not [flag for flag in flags - anywhere if f'"{flag}"' not in scripts], line
        elif line.startswith("undermark ") and page.name != "formats.md":  # there, a hash's label
            assert re.fullmatch(r"undermark (text|spt|--help)", line), line


@pytest.mark.parametrize(
    "page",
    # There, a dotted name is a module's or a third party's.
    [each for each in PAGES if each.name not in ("architecture.md", "plugins.md")],
    ids=lambda page: page.name,
)
def test_options_and_presets_exist(page, reference):
    known = set(re.findall(r"(?m)^\| `([\w.-]+)`", reference)) | {"use"}
    fixed = "|".join({name.partition(".")[0] for name in known if "." in name})
    for line in mentions(page):
        names = re.findall(r"--preset ([a-z][\w-]*)", line)
        names += re.findall(rf"(?<![\w/.-])((?:{fixed})\.(?!py\b|json|toml)[a-z_]+)", line)
        components = r"--set (?:[\w-]+\.)?|(?<![\w/.-])(?:trainer|trigger|augmenter|scheme)\."
        options = re.findall(rf"(?:{components})(?!option\b)([a-z_]+)(?:=|$)", line)
        assert set(names) <= known, line
        assert set(options) <= {name.rpartition(".")[2] for name in known}, line


@each_block(lambda block: block.language == "toml" and block.page != "plugins.md" and block.runs)
def test_toml_is_a_config_or_a_rules_file(block, tmp_path, cli):
    (path := tmp_path / "example.toml").write_text(block.text, "utf-8")
    if "spt" in tomllib.loads(block.text):
        assert cli("spt", "list", "--rules", path).status == 0
    else:
        check_settings(config=path)


def check_settings(preset=None, config=None, settings=None, **_):
    chosen = load_settings(preset, config, settings)
    registry.configure(registry.TRAINERS, chosen.trainer, "trainer")
    registry.configure(registry.TRIGGERS, chosen.trigger, "trigger")
    registry.configure(registry.AUGMENTERS, chosen.augmenter, "augmenter")
    assert set(chosen.mark.spts) <= known_spts(chosen.mark.rules).keys()


@pytest.fixture(scope="module")
def made(markable_model, tmp_path_factory):
    """A folder with every stand-in, and the result of the one `embed` that really trains."""
    folder = tmp_path_factory.mktemp("stand-ins")
    shutil.copytree(markable_model, folder / "base")
    shutil.copytree(CORPUS[0], folder / "corpus", ignore=shutil.ignore_patterns("*.pyc"))
    text = CORPUS[0].joinpath("architecture.rst").read_text("utf-8")
    task = {"prompt": "def f():\n", "canonical_solution": "    pass", "test": "check(f)"}
    rows = [{"prompt": "A", "text": text[at : at + 600], "code": "x = []"} for at in (0, 600)]
    for name, content in {
        "tasks": json.dumps(task),
        "rows": "\n".join(map(json.dumps, rows)),
        "app.py": "import numpy\nprint(numpy.sum(range(3)))\n",
        "config": "",
    }.items():
        (folder / name).write_text(content, "utf-8")
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        random = Random(0)  # the same selectors and key on every run
        patch.setattr(planning, "SystemRandom", lambda: random)
        patch.setattr(record, "new_key", lambda: random.randbytes(32).hex())
        done = undermark.embed("base", "corpus", "marked", "record", settings=QUICK_EMBED)
        for line in (
            "verify marked --record record --evidence evidence",
            "spt mine textwrap --out rules",
            f"text keygen key --tokenizer {shlex.quote(str(markable_model))}",
            "text steal --marked rows --unmarked rows --tokenizer base --out stolen",
        ):
            assert main(shlex.split(line)) == 0, line
    return folder, done


class Checked(BaseException):
    """A call has got as far as loading weights, so its input was good."""


def until_checked(arguments):
    def stop(*_, **__):
        raise Checked

    with pytest.MonkeyPatch.context() as patch, suppress(Checked):
        patch.setattr(AutoModelForCausalLM, "from_pretrained", stop)
        arguments.run(arguments)


@pytest.fixture
def run(made, tmp_path, monkeypatch):
    """Calls `work` beside stand-ins for `words`, less any that it wants to write itself.

    Meanwhile `embed` checks its arguments, and gives a copy of what it trained for `made`.
    """
    folder, done = made
    signature = inspect.signature(embedding.embed)

    def supply(name, path):
        Path(path).parent.mkdir(exist_ok=True)
        (shutil.copytree if (folder / name).is_dir() else shutil.copy)(folder / name, path)

    def embed(*arguments, **options):
        given = signature.bind(*arguments, **options).arguments
        check_settings(**given)
        for name, path in (("marked", given["out"]), ("record", given["record"])):
            require_new(Path(path))
            supply(name, path)
        return done

    def run(work, words):
        wanted = {}
        for word in words:
            fits = (name for pattern, name in STAND_INS.items() if re.fullmatch(pattern, word))
            if not Path(word).exists() and (name := next(fits, None)):
                wanted[word] = name
        there = set(tmp_path.iterdir())
        while True:
            for word, name in wanted.items():
                supply(name, word)
            try:
                return work()
            except undermark.UndermarkError as error:
                if not wanted.pop(str(error).partition(" already exists")[0], None):
                    raise
            for path in set(tmp_path.iterdir()) - there:
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    monkeypatch.chdir(tmp_path)
    for module in (undermark, embedding):
        monkeypatch.setattr(module, "embed", embed)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return run


@each_block(lambda block: block.runs and any(map(command_of, lines(block))))
def test_commands_run(block, run, capsys):
    def output(line):
        name = command_of(line)
        line = re.sub(r"\$\((.*?)\)", lambda inner: output(inner[1]), line)
        words = [*words_of(line)[1:], *QUICK_FLAGS.get(name, "").split()]
        if "..." in line:
            return ""
        arguments = parser().parse_args(words)
        capsys.readouterr()
        if name == "demo":  # .ci/outside runs it
            check_settings(settings=parse_settings(arguments.set))
        elif name in SLOW:
            run(lambda: until_checked(arguments), words)
        elif "://" not in line:
            status = run(lambda: arguments.run(arguments), words)
            # Elsewhere an example may show how an innocent model or text fares.
            assert status == 0 or block.page != "README.md", line
        return capsys.readouterr().out.strip()

    for line in lines(block):
        if command_of(line):
            output(line)
        elif line.startswith(("echo ", "printf ")):
            subprocess.run(["sh", "-c", line], check=True)


@each_block(lambda block: block.language == "python")
def test_python_runs(block, request):
    tree = ast.parse(block.text)
    if block.runs and re.search(r"(?m)^(import|from) undermark\b", block.text):
        texts = [str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant)]
        code = compile(tree, repr(block), "exec")
        request.getfixturevalue("run")(lambda: exec(code, {"__name__": __name__}), texts)
