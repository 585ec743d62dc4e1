"""``lleinc label``: one key for each text, while another thread refits."""

import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.input import Input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings

from ..messages import printable
from ..saved.locking import locked, version_of
from ..tables.appending import GrowingTable
from ..tables.reading import TableFile
from ..tables.values import Label, Text, joined, label_key, text_key
from .console import tell
from .inputs import InputTable, SavedFolder
from .workflows import show_estimate

if TYPE_CHECKING:
    from ..classifier.labelling import Labeller, Question

_KEYS = "Enter accepts 1, a digit chooses, / names any class, s skips, u undoes, q quits: "
_MOST_CHARACTERS = 2000


def label(folder: SavedFolder, source: InputTable, into: Path, label_column: str | None, verbatim: bool) -> None:
    if into.exists() and source.path.exists() and into.samefile(source.path):
        raise ValueError(f"--into {into} is the input. Name another file, to which the answers can be added.")
    folder.check_writable()
    table = source.file.whole(any_number=True)
    columns = source.columns(table, False, folder)
    file = TableFile(into, source.encoding)
    train = GrowingTable(file, table, columns, label_column, folder.columns[0], verbatim, folder.labels.classes)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ValueError("lleinc label needs a terminal. Without one, use lleinc suggest and lleinc add.")
    from ..classifier.labelling import Labeller

    if train.examples:
        tell(f"{into} already has {len(train.examples)} labels in {train.label_column!r}, which are learned too.")
    version = version_of(folder.path)
    classifier = folder.load()
    known = set(map(text_key, classifier.summary().examples))
    stored = (text for text, given in zip(train.texts, columns.texts(table)) if given and text_key(given) not in known)
    labeller = Labeller(classifier, list(filter(None, stored)))
    session = _Session(labeller, train)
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


class _Session:
    def __init__(self, labeller: "Labeller", train: GrowingTable) -> None:
        self.labeller, self.train, self.worker = labeller, train, ThreadPoolExecutor(1)
        self.positions = {text: position for position, text in enumerate(train.texts)}
        self.history: list[tuple[Question, Label | None]] = []  # A skipped text has no label.
        self.round, self.refitting = labeller.next_round(train.examples, []), Future[None]()
        self.keys = PromptSession[str](key_bindings=_bindings())

    @property
    def answers(self) -> list[tuple[Text, Any]]:
        return self.train.examples + [(own.text, label) for own, label in self.history if label is not None]

    def run(self) -> None:
        question = self._next()
        while question and (key := self._ask(question)) != "q":
            if key == "u":
                question = self._undo() or question
            elif key == "s" or (label := self._label(question, key)) is not None:
                if key != "s":
                    self.train.append(self.positions[question.text], label)
                self.history.append((question, None if key == "s" else label))
                self._refit()
                question = self._next()
        self.refitting.cancel()

    def _refit(self) -> None:
        answers, skipped = self.answers, [own.text for own, label in self.history if label is None]
        if self.refitting.done():
            self.refitting.result()  # This raises what went wrong in the other thread.
        self.refitting.cancel()
        self.refitting = self.worker.submit(lambda: setattr(self, "round", self.labeller.next_round(answers, skipped)))

    def _next(self, has_waited: bool = False) -> "Question | None":
        """The most useful text by the latest fit. Only someone who outruns a whole round has to wait for the next."""
        done = {text_key(own.text) for own, _ in self.history}
        question = next((own for own in self.round.questions if text_key(own.text) not in done), None)
        if question is None and self.history and not has_waited:
            self.refitting.result()
            return self._next(has_waited=True)
        if question is None:
            typer.echo("\nNo text is left to label.")
        return question

    def _ask(self, question: "Question") -> str:
        text, overall = joined(question.text), self.round.estimate.overall
        typer.echo(f"\nRow {self.train.row_numbers[self.positions[question.text]]}. Estimated accuracy: {overall}\n")
        typer.secho(printable(text[:_MOST_CHARACTERS]) + " ..." * (len(text) > _MOST_CHARACTERS), bold=True)
        for number, (name, probability) in enumerate(question.guesses[:9], 1):
            typer.echo(printable(f"  {number}  {name} ({probability:.0%})"))
        _discard_typed(self.keys.input)
        return self.keys.prompt(_KEYS)

    def _label(self, question: "Question", key: str) -> Label | None:
        from ..classifier.inputs import like_classes

        if key != "/":
            return question.guesses[int(key) - 1][0] if int(key) <= len(question.guesses) else None
        classes = [*(name for name, _ in question.guesses), *(own for _, own in self.history if own is not None)]
        names = WordCompleter(sorted(set(map(printable, classes))), ignore_case=True, match_middle=True, sentence=True)
        try:
            if not (name := PromptSession[str]().prompt("Class (Enter alone goes back): ", completer=names).strip()):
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
        is_wanted = is_known or self.keys.prompt(f"Add the class {label!r}? Enter adds it, s does not: ") == "1"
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
    meanings = {key: key for key in "123456789/suq"} | {"enter": "1", "c-j": "1", "c-c": "q", "c-d": "q"}
    bindings = KeyBindings()
    bindings.add("<any>")(lambda event: None)
    for key, meaning in meanings.items():
        bindings.add(key)(lambda event, meaning=meaning: event.app.exit(meaning))
    return bindings
