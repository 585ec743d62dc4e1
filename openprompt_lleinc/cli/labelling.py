"""``lleinc label``: one key for each text, while another thread refits."""

import string
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.input import Input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings

from ..llm.answers import llm_answer_of, with_llm_answer
from ..messages import printable
from ..persistence.locking import locked, version_of
from ..persistence.suggested import load_suggested
from ..tables.appending import GrowingTable
from ..tables.selection import Selection, marked, text_digest
from ..tables.table_file import TableFile
from ..tables.values import Label, Target, Text, joined, label_key, labels_in, number_key, shown
from .console import tell
from .fitting import show_estimate
from .inputs import InputTable, SavedFolder
from .sampling import Draw, Order, unknown_positions
from .variables import one_folder

if TYPE_CHECKING:
    from .labeller import Labeller, Question

_CLASS_KEYS = "Enter accepts the likeliest, a digit chooses, / names any class, s skips, u undoes, q quits: "
_BLIND_KEYS = "A digit chooses, / names any class, s skips, u undoes, q quits: "
_TAG_KEYS = "Enter accepts these, a digit adds or drops one, / names any tag, s skips, u undoes, q quits: "
_ENTER = "enter"
_COMMANDS = ("s", "u", "q")
_MOST_CHARACTERS = 2000


def label(
    folder: SavedFolder,
    source: InputTable,
    order: Order,
    shows_answers: bool,
    into: Path,
    label_column: str | None,
    verbatim: bool,
) -> None:
    folder = one_folder(folder, "Labelling by keys")
    folder.check_class(order.find)
    if into.exists() and source.path.exists() and into.samefile(source.path):
        raise ValueError(f"--into {into} is the input. Name another file, to which the answers can be added.")
    folder.check_writable()
    table = source.file_for(folder.columns[0]).whole(any_number=True)
    columns = source.columns(table, False, folder)
    file = TableFile(into, source.encoding)
    # The answers of a session that was killed are in the file, and the texts that it asked about are remembered.
    known = folder.labels._replace(untagged={*folder.labels.untagged, *load_suggested(folder.path)})

    def growing(selections: list[Selection]) -> GrowingTable:
        rows = marked(table, selections)
        return GrowingTable(file, rows, columns, label_column, folder.columns[0], verbatim, known, source.path)

    row_selections = [Selection(order.kind)] * len(table)
    train = growing(row_selections)
    earlier = train.earlier_selections
    if order.is_random:
        draw = _draw(folder, columns.texts(table), order, train)
        row_selections = draw.selections
        positions = draw.still_to_draw(len(draw.order))
        train = growing(row_selections)
    elif any(selection.is_sample for selection in earlier):
        raise ValueError(f"A random sample needs a file of its own, and --into {into} would mix it with other rows.")
    else:
        positions = unknown_positions(columns.texts(table), folder.examples)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ValueError("lleinc label needs a terminal. Without one, use lleinc suggest and lleinc add.")
    from .labeller import Labeller

    if train.examples:
        tell(f"{into} already has {len(train.examples)} labels in {train.label_column!r}, which are learned too.")
    version = version_of(folder.path)
    selections = {text_digest(text): own for (text, _), own in zip(train.examples, earlier)}
    classifier = folder.load().remember_sources(selections, [source.path, into])
    classifier.check_address()

    def remember(text: Text, position: int) -> None:
        selection = row_selections[position]
        classifier.remember_sources({text_digest(text): selection})
        if selection.is_suggested:
            folder.remember_suggested([text])

    answers = list(map(llm_answer_of, columns.texts(table)))
    texts = [with_llm_answer(train.texts[position] or "", answers[position]) for position in positions]
    labeller = Labeller(classifier, texts, order.find, in_order=order.is_random)
    is_blind = order.is_random and not shows_answers
    session = _Session(labeller, train, positions, folder.labels.has_tags, is_blind, remember)
    classifier.set_params(progress=False)
    with session.worker:
        session.run()
    tell(f"{len(session.answers) - len(train.examples)} answers were added to {into}. Saving the classifier.")
    labeller.refit(session.answers)
    with locked(folder.path):
        if version_of(folder.path) != version:
            raise ValueError(
                f"Another command has changed {folder.path} meanwhile, so it is left as it is. Your answers are in "
                f"{into}. To have them learned, run this command again and press q."
            )
        classifier.remember_columns(train.columns.names).save(folder.path)
    show_estimate(classifier, folder.path)


def _draw(folder: SavedFolder, texts: list[Text | None], order: Order, train: GrowingTable) -> Draw:
    """A random sample goes on where its file has stopped."""
    if not train.earlier_rows:
        return Draw(texts, order.kind, folder.examples)
    if len(train.examples) < train.earlier_rows:
        raise ValueError(f"--into {train.path} has rows without a label. Fill those in, or name a new file.")
    sampled = [text for text, _ in train.examples]
    return Draw.going_on(texts, order.kind, folder.examples, train.earlier_selections, sampled, train.path)


class _Session:
    """The questions and answers of one command.

    Args:
        positions: The table's row for each text that the labeller was offered.
        is_blind: Whether the classifier's guesses are hidden, since they would sway the labels of a sample.
        remember: It is told of each text that gets an answer, and of its row.
    """

    def __init__(
        self,
        labeller: "Labeller",
        train: GrowingTable,
        positions: list[int],
        has_tags: bool,
        is_blind: bool,
        remember: Callable[[Text, int], None],
    ) -> None:
        self.labeller = labeller
        self.train = train
        self.positions = positions
        self.has_tags = has_tags
        self.is_blind = is_blind
        self.remember = remember
        self.worker = ThreadPoolExecutor(1)
        self.history: list[tuple[Question, Target | None]] = []  # A skipped text has no answer.
        self.round = labeller.next_round(train.examples, [])
        self.refitting = Future[None]()
        self.keys = PromptSession[str](key_bindings=_bindings())

    @property
    def answers(self) -> list[tuple[Text, Target]]:
        return self.train.examples + [
            (question.text, answer) for question, answer in self.history if answer is not None
        ]

    @property
    def asked(self) -> set[int]:
        return {question.position for question, _ in self.history}

    def run(self) -> None:
        question = self._next()
        while question:
            self._show(question)
            key, answer = self._choose_tags(question) if self.has_tags else self._choose_class(question)
            if key == "q":
                break
            if key == "u":
                question = self._undo() or question
            elif key == "s" or answer is not None:
                if answer is not None:
                    self.remember(question.text, self.positions[question.position])
                    self.train.append(self.positions[question.position], answer)
                self.history.append((question, answer))
                self._refit()
                question = self._next()
        self.refitting.cancel()

    def _refit(self) -> None:
        answers = self.answers
        asked = self.asked
        if self.refitting.done():
            self.refitting.result()  # This raises what went wrong in the other thread.
        self.refitting.cancel()
        self.refitting = self.worker.submit(lambda: setattr(self, "round", self.labeller.next_round(answers, asked)))

    def _next(self, has_waited: bool = False) -> "Question | None":
        """The most useful text by the latest fit. Only someone who outruns a whole round has to wait for the next."""
        asked = self.asked
        question = next((question for question in self.round.questions if question.position not in asked), None)
        if question is None and self.history and not has_waited:
            self.refitting.result()
            return self._next(has_waited=True)
        if question is None:
            typer.echo("\nNo text is left to label.")
        elif self.is_blind:
            return question._replace(chosen=[])
        return question

    def _menu(self, question: "Question") -> dict[str, tuple[Label, float]]:
        """Each key's class and probability. A class that is a digit has that key, so that pressing 5 never gives 1."""
        classifier = self.labeller.classifier
        guesses = question.guesses
        if self.is_blind or classifier.order:
            places = {name: place for place, name in enumerate(classifier.table_classes)}
            guesses = sorted(guesses, key=lambda guess: places.get(guess[0], len(places)))
        digits = {number_key(name) for name, _ in guesses} & set(string.digits)
        free = (key for key in string.digits[1:] if key not in digits)
        keys = [number_key(name) if number_key(name) in digits else next(free, None) for name, _ in guesses]
        return {key: guess for key, guess in zip(keys, guesses) if key}

    def _show(self, question: "Question") -> None:
        estimate = self.round.estimate
        score = f"accuracy: {estimate.overall}" if estimate.micro_f1 is None else f"micro-F1: {estimate.micro_f1:.0%}"
        if estimate.overall.accuracy is None and self.labeller.classifier.has_suggestions:
            score = "accuracy: none, until some rows are labelled with --random"
        typer.echo(f"\nRow {self.train.row_numbers[self.positions[question.position]]}. Estimated {score}")
        if self.round.progress:
            typer.echo(printable(self.round.progress))
        text = joined(question.text)
        if len(text) > _MOST_CHARACTERS:
            text = f"{text[:_MOST_CHARACTERS]} ..."
        typer.echo()
        typer.secho(printable(text), bold=True)
        for key, (name, probability) in self._menu(question).items():
            typer.echo(printable(f"  {key}  {name}" + ("" if self.is_blind else f" ({probability:.0%})")))
        _discard_typed(self.keys.input)

    def _choose_class(self, question: "Question") -> tuple[str, Label | None]:
        """The last key, and the class if it chose one."""
        key = self.keys.prompt(_BLIND_KEYS if self.is_blind else _CLASS_KEYS)
        if key in _COMMANDS or (key == _ENTER and self.is_blind):
            return key, None
        return key, question.guesses[0][0] if key == _ENTER else self._label(question, key)

    def _choose_tags(self, question: "Question") -> tuple[str, list[Label] | None]:
        """The last key, and the tags if it accepted them. They start as the classifier's own."""
        tags = list(question.chosen)
        while True:
            typer.echo(printable(f"Tags: {shown(tags)}"))
            key = self.keys.prompt(_TAG_KEYS)
            if key == _ENTER:
                return key, tags
            if key in _COMMANDS:
                return key, None
            tag = self._label(question, key)
            if tag in tags:
                tags.remove(tag)
            elif tag is not None:
                tags.append(tag)

    def _label(self, question: "Question", key: str) -> Label | None:
        from ..pipeline.validation import like_classes

        if key != "/":
            menu = self._menu(question)
            return menu[key][0] if key in menu else None
        given = [label for _, answer in self.history if answer is not None for label in labels_in(answer)]
        classes = [*(name for name, _ in question.guesses), *given]
        names = WordCompleter(sorted(set(map(printable, classes))), ignore_case=True, match_middle=True, sentence=True)
        try:
            name = PromptSession[str]().prompt("Class (Enter alone goes back): ", completer=names).strip()
            if not name:
                return None
            is_known = label_key(name) in map(label_key, classes)
            (label,) = like_classes([name], classes)
            self.labeller.check_classes([label])
            self.train.check_encodable(label)
        except (KeyboardInterrupt, EOFError):
            return None
        except ValueError as error:
            tell(str(error))
            return None
        is_wanted = is_known or self.keys.prompt(f"Add the class {label!r}? Enter adds it, s does not: ") == _ENTER
        return label if is_wanted else None

    def _undo(self) -> "Question | None":
        if not self.history:
            tell("There is nothing to undo.")
            return None
        if self.history[-1][1] is not None:
            self.train.undo()
        question, _ = self.history.pop()
        self._refit()
        return question


def _discard_typed(keyboard: Input) -> None:
    """Forget the keys that were pressed before a text was shown, whether the prompt or the terminal holds them."""
    clear_typeahead(keyboard)
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(keyboard.fileno(), termios.TCIFLUSH)


def _bindings() -> KeyBindings:
    """Each of these keys ends the prompt at once, and any other is ignored."""
    meanings = {key: key for key in f"{string.digits}/suq"} | {"enter": _ENTER, "c-j": _ENTER, "c-c": "q", "c-d": "q"}
    bindings = KeyBindings()
    bindings.add("<any>")(lambda event: None)
    for key, meaning in meanings.items():
        bindings.add(key)(lambda event, meaning=meaning: event.app.exit(meaning))
    return bindings
