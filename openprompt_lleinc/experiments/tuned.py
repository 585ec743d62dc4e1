"""A trial in which the model or the template is tuned, under OpenPrompt's runners."""

import copy
import json
import tempfile
from pathlib import Path
from typing import Any

from openprompt import PromptForClassification
from openprompt.data_utils import InputExample
from openprompt.utils.reproduciblity import set_seed

from ..features import LanguageModel, States
from ..files import write_json
from ..verbalizers.ensemble import teach
from ..verbalizers.inference import read_loader, views_read
from .frozen import require_checkpoint, score
from .lm_bff import apply_choice, search
from .prompting import build_loader, build_template, build_verbalizer, model_for
from .resources import Resources
from .tuning_runners import ContrastiveRunner, TrimmedProtoRunner, TrimmedRunner


def run_tuned(
    config: Any,
    resources: Resources,
    train: list[InputExample],
    dev: list[InputExample],
    folder: Path | None,
    mode: str,
) -> dict[str, float]:
    """``mode`` is ``"run"``, ``"resume"`` or ``"test"``. Without a folder, nothing is kept."""
    with tempfile.TemporaryDirectory() as scratch:
        config = config.clone()
        config.logging.path = str(folder or scratch)
        config.train.clean = config.train.clean or (folder is None and not dev)
        config.checkpoint.resumable = folder is not None
        trial = _Trial(config, resources, train, dev)
        if config.contrastive.temperature and folder is None and not dev:
            return trial.run_after_shared_tuning()
        return trial.run(mode)


class _Trial:
    def __init__(self, config: Any, resources: Resources, train: list[InputExample], dev: list[InputExample]) -> None:
        self.config, self.resources, self.train, self.dev = config, resources, train, dev
        self.data, self.folder = resources.data(config), Path(config.logging.path)

    def _parts(self) -> tuple[LanguageModel, Any, Any]:
        model = model_for(self.config)
        template = build_template(self.config, model, self.data)
        return model, template, build_verbalizer(self.config, model, self.data, self.train)

    def _runner(self, model: LanguageModel, template: Any, verbalizer: Any, test: list[InputExample]) -> Any:
        config = self.config
        if config.contrastive.temperature:
            kind: Any = ContrastiveRunner
        else:
            kind = TrimmedProtoRunner if config.verbalizer == "proto_verbalizer" else TrimmedRunner
        splits = {"train": self.train, "dev": self.dev, "test": test}
        loaders = [build_loader(config, model, template, examples, split) for split, examples in splits.items()]
        prompt_model = PromptForClassification(model.plm, template, verbalizer, config.plm.optimize.freeze_para)
        set_seed(config.reproduce.seed)
        return kind(prompt_model.to(model.plm.device), config, *loaders)

    def run(self, mode: str) -> dict[str, float]:
        if mode == "test":
            require_checkpoint(self.folder / "checkpoints" / "best.ckpt")
        self.folder.mkdir(parents=True, exist_ok=True)
        model, template, verbalizer = self._parts()
        if self.config.classification.auto_t or self.config.classification.auto_v:
            template, verbalizer = apply_choice(self._choice(model, template, verbalizer, mode), template, verbalizer)
        runner = self._runner(model, template, verbalizer, self.data.test)
        if mode == "test":
            runner.test("best")
        else:
            runner.run("last" if mode == "resume" else None)
        return runner.metrics

    def _choice(self, model: LanguageModel, template: Any, verbalizer: Any, mode: str) -> dict[str, Any]:
        """LM-BFF's choice of label words or template, which ``--resume`` and ``--test`` find again."""
        path = self.folder / "choice.json"
        if mode != "run" and path.is_file():
            return json.loads(path.read_text("utf-8"))
        if not self.dev:
            raise ValueError(
                "LM-BFF chooses by a validation split. Add a dev file to the data, or use few_shot with "
                "sampling_from_train.also_sample_dev."
            )

        def judge(template: Any, verbalizer: Any) -> float:
            plm, template, verbalizer = copy.deepcopy((model.plm, template, verbalizer))
            runner = self._runner(model._replace(plm=plm), template, verbalizer, [])
            runner.clean = True
            return runner.fit()

        choice = search(self.config, model, self.train, template, verbalizer, judge)
        write_json(path, choice)
        return choice

    def run_after_shared_tuning(self) -> dict[str, float]:
        """Contrastive tuning does not depend on the verbalizer, so a sweep's methods share one tuned model."""
        config = self.config

        def tune() -> tuple[LanguageModel, States, States]:
            model, template, verbalizer = self._parts()
            runner = self._runner(model, template, verbalizer, self.data.test)
            runner.fit()
            train = read_loader(runner.model, runner.train_dataloader)
            return model, train, read_loader(runner.model, runner.test_dataloader)

        ignored = ("method", "logging", "verbalizer", config.verbalizer)
        key = [item for item in sorted(config.items()) if item[0] not in ignored], self.train
        views = views_read(build_verbalizer(config, self.resources.model(config), self.data, self.train))
        model, train, test = self.resources.keep("tuned", (key, views), tune)
        verbalizer = build_verbalizer(config, model, self.data, self.train)
        teach(verbalizer, train)
        return score(config, self.data.classes, verbalizer, test, None)
