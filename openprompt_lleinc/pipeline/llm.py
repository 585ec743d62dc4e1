"""A large model in the pipeline: getting its answers, and what they say by themselves."""

from collections.abc import Sequence

from ..featurizers.base import Parts
from ..featurizers.runtime import Runtime
from ..head.store import Row
from ..llm.answers import LLMAnswer, classes_among, llm_answer_of, with_llm_answer
from ..llm.prompt import Prompt
from ..llm.server import Usage
from ..messages import listed, note, note_shortened
from ..tables.values import Target, Text, text_key, well_formed
from .state import Setup
from .task import Declared

_CHARACTERS_A_TOKEN = 4


def llm_predictions(setup: Setup, texts: Sequence[object]) -> list[Target | None]:
    """The class or the tags that each text's answer names, if it names any."""
    predictions: list[Target | None] = []
    for text in texts:
        columns = _named(setup, llm_answer_of(text))
        labels = [setup.task.classes[column] for column in columns or []]
        predictions.append(None if columns is None else setup.task.kind.target(labels))
    return predictions


def _named(setup: Setup, answer: LLMAnswer | None) -> list[int] | None:
    source = setup.featurizer.llm_member
    return source.parser(answer.text) if source and answer else None


def prompt_of(setup: Setup) -> Prompt:
    task = setup.task
    descriptions = (well_formed(task.declared.get(label) or "") for label in task.classes)
    on_one_line = tuple(" ".join(text.split()) for text in descriptions)
    return Prompt(task.question, task.description.class_names, on_one_line, task.kind.is_multilabel)


def answered(setup: Setup, texts: Sequence[Parts], runtime: Runtime, usage: Usage) -> list[Parts]:
    """The texts, of which those without an answer get the server's, if there is one."""
    model = setup.arguments.llm
    wanted = list(dict.fromkeys(text for text in texts if any(text) and llm_answer_of(text) is None))
    if not (model and wanted):
        return list(texts)
    server = runtime.server(model)
    longest = _CHARACTERS_A_TOKEN * setup.featurizer.max_length * setup.featurizer.max_windows
    starts = [tuple(part[:longest] for part in text) for text in wanted]
    note_shortened(sum(start != text for start, text in zip(starts, wanted)), len(wanted))

    def is_usable(answer: LLMAnswer) -> bool:
        return _named(setup, answer) is not None

    answers = dict(zip(wanted, server.answers(prompt_of(setup), starts, is_usable, usage, runtime.progress)))
    return [with_llm_answer(text, llm_answer_of(text) or answers.get(text)) for text in texts]


def with_server_answers(setup: Setup, texts: Sequence[Text], runtime: Runtime) -> list[Text]:
    """The texts as they were given, each with its answer. A note tells what that took."""
    usage = Usage()
    keys = answered(setup, list(map(text_key, texts)), runtime, usage)
    note_usage(usage)
    return [with_llm_answer(text, llm_answer_of(key)) for text, key in zip(texts, keys)]


def with_answered_examples(setup: Setup, rows: Sequence[Row], runtime: Runtime) -> list[Row]:
    """The rows, of which the examples have been put to any server. Unlabelled texts never are."""
    usage = Usage()
    keys = answered(setup, [row.key for row in rows if row.label is not None], runtime, usage)
    note_usage(usage)
    if setup.featurizer.llm_member:
        asked = [text for text in dict.fromkeys([*keys, *(row.key for row in rows)]) if llm_answer_of(text) is not None]
        note_unusable_answers(llm_predictions(setup, asked).count(None), len(asked))
        unasked = sum(llm_answer_of(text) is None for text in keys)
        if unasked:
            note(f"{unasked} examples came without the large model's answer, so they tell nothing of how good it is.")
    in_order = iter(keys)
    return [row if row.label is None else row._replace(key=next(in_order)) for row in rows]


def with_earlier_answers(setup: Setup, rows: Sequence[Row], earlier: Setup | None) -> Sequence[Row]:
    """A server's answers hold while it is asked the same. Any others are taken off the rows, to be asked for anew."""
    if not setup.arguments.llm:
        return rows
    is_same = earlier and (earlier.arguments.llm, prompt_of(earlier)) == (setup.arguments.llm, prompt_of(setup))
    known = {row.key: llm_answer_of(row.key) for row in earlier.store.rows} if earlier and is_same else {}
    return [row._replace(key=with_llm_answer(tuple(row.key), known.get(row.key))) for row in rows]


def note_unusable_answers(count: int, total: int) -> None:
    if count:
        note(f"The large model's answer names no class for {count} of {total} texts, so the local models decide those.")


def note_usage(usage: Usage) -> None:
    if usage.calls or usage.from_cache:
        note(
            f"The large model was asked {usage.calls} times, which took {usage.tokens} tokens. {usage.from_cache} more "
            "answers were kept from before."
        )


def classes_in_answers(rows: Sequence[Row], has_tags: bool) -> Declared:
    """The classes of a classifier that was told of none."""
    answers = filter(None, (llm_answer_of(row.key) for row in rows))
    names = classes_among((answer.text for answer in answers), has_tags)
    if len(names) < 2:
        raise ValueError("The large model's answers do not show two classes. Name the classes, or give some examples.")
    note(f"The classes are taken from the large model's answers: {listed(list(map(repr, names)), 30)}.")
    return dict.fromkeys(names)
