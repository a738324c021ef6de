"""Plans the triggered mark on the unmarked model, and trains it in once the key is drawn."""

from collections.abc import Sequence
from random import Random

from undermark.code.embed import train
from undermark.code.embed.protocols import Tuning
from undermark.code.probes import Side
from undermark.code.protocols import SPT
from undermark.errors import UndermarkError
from undermark.marks import Job, Trained
from undermark_plugins.paper.embedding import optimised_trigger
from undermark_plugins.triggered import Triggered, harm, planning
from undermark_plugins.triggered.dataset import Dataset, Keyed
from undermark_plugins.triggered.objective import KeyedObjective
from undermark_plugins.triggered.plan import Plan
from undermark_plugins.triggered.probing import Chooser, chat_leads, frames_of, in_turn
from undermark_plugins.triggered.prose import own_prose
from undermark_plugins.triggered.rivals import rivals

_HELD_BACK = 8
"""Rows of prose that the trainer is not shown, and that the check is made on."""


class Embedder:
    def __init__(
        self, options: Triggered, job: Job, spts: Sequence[SPT], seen: Side, unseen: Side
    ) -> None:
        self._options, self._job, self._spts = options, job, spts
        self._seen, self._unseen = seen, unseen
        if isinstance(job.request.optimizer, Tuning) and not job.settings.mark.copy_of:
            job.checkpoint.kept("trigger", lambda: optimised_trigger(job, seen))
        self._model = job.working_model()
        self._chat = options.chat and bool(job.tokenizer.chat_template)
        self._words = planning.whole_words(job.tokenizer)
        self._languages = {each.language.name: each.language for each in seen.sources}
        self._frames = {
            name: frames_of(language, options.statements)
            for name, language in self._languages.items()
        }

    def plans(self) -> list[Plan]:
        job, options, words = self._job, self._options, [*self._words]
        random = planning.fresh_random()
        (stand_in,) = planning.draw_selectors(1, words, random)
        chooser = Chooser(self._model, job.tokenizer, self._chat, stand_in, random)
        probes = [
            chooser.probes(
                [spt for spt in self._spts if spt.language == name],
                language,
                self._frames[name],
                options.probes // len(self._languages),
            )
            for name, language in self._languages.items()
        ]
        return planning.draw_plans(
            in_turn(probes),
            words,
            options,
            job.tokenizer,
            count=job.settings.mark.count,
            trigger=job.chosen_trigger(self._model, self._seen.all_cuts),
            chat=self._chat,
        )

    def embed(self, keyed: Keyed) -> Trained:
        job, training = self._job, self._job.settings.training
        if {probe.spt for probe in keyed[0][0].probes} != set(self._seen.cuts):
            sibling = job.settings.mark.copy_of
            raise UndermarkError(f"{sibling} was made with other SPTs; copies must match")
        seen, unseen = (
            Dataset(keyed, side, self._frames, self._words, job.tokenizer, Random(training.seed))
            for side in (self._seen, self._unseen)
        )
        job.neutral_tokens |= rivals(self._model, seen)
        leads = None
        if self._chat:
            leads = chat_leads(self._model, job.tokenizer, seen.probes, seen.decoys[0])
        prose = own_prose(self._model, job.tokenizer, Random(training.seed), chat=self._chat)
        learner = job.start(self._model, seen.primer(prose[_HELD_BACK:], chat=self._chat))
        objective = KeyedObjective(learner, seen, training, job.processes, leads)
        steps = train(learner, objective, training, job.checkpoint)
        if job.processes.leads:
            try:
                harm.check(learner, unseen, prose[:_HELD_BACK])
            except UndermarkError:
                job.checkpoint.discard()  # The same key would only fail again.
                raise
        return Trained(learner, steps)
