"""The commands for a table of labelled texts: their arguments and help. Other modules do the work."""

from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from .console import reporting


class UntaggedRows(str, Enum):
    SKIP = "skip"
    LEARN = "learn"

    def __str__(self) -> str:
        return self.value


commands = Typer()
_TABLE = "A CSV, TSV, JSON Lines, Parquet or xlsx file"
Folder = Annotated[Path, Argument(help="A folder that `lleinc fit` wrote.")]
Texts = Annotated[Path, Argument(metavar="INPUT", help=f"{_TABLE}; or a .txt file, or - for standard input, of lines.")]
TextColumn = Annotated[list[str] | None, Option(help="The column of texts, if it is not obvious. Repeat to join.")]
SecondColumn = Annotated[str | None, Option(help="For pairs, the column of second texts.")]
LLMColumn = Annotated[
    str | None, Option(help="The column of a large language model's answers. [default: as when it was fitted]")
]
LLMUrl = Annotated[
    str | None, Option(help="The large model's server, to which texts are sent. [default: OPENAI_BASE_URL]")
]
LLMShare = Annotated[
    float | None, Option(min=0, max=1, help="Use the large model for only about this share: the least sure texts.")
]
MaxCalls = Annotated[
    int | None, Option(min=0, help="Stop after so many calls to the server. The next run goes on from there.")
]
LabelColumns = Annotated[
    list[str] | None, Option(help="The column of labels, if its name is not obvious. Repeat it for columns of tags.")
]
Separator = Annotated[
    str | None,
    Option(help="For tags: what separates the labels in one cell, such as a comma, newline or space; or else none."),
]
Untagged = Annotated[
    UntaggedRows | None,
    Option(help="Skip this table's blank rows as not yet labelled, or learn that no tag applies to them."),
]
NoHeader = Annotated[bool, Option("--no-header", help="The table has no header. Its columns are numbered from 1.")]
HeaderRow = Annotated[
    int | None, Option(min=1, metavar="N", help="The line or row that names the columns, if a title is above it.")
]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="A workbook's sheet. [default: the only one that can be the table]")
]
Encoding = Annotated[str, Option(help="The encoding of a text file, such as cp1252 or gb18030.")]
Threshold = Annotated[float | None, Option(min=0, max=1, help="Answer 'unsure' below this confidence.")]
MaxNovelty = Annotated[
    float | None, Option(min=0, max=1, help="Answer 'unsure' if a text is more unusual than this share of examples.")
]
Precision = Annotated[
    list[str] | None,
    Option(
        metavar="[LABEL=]SHARE",
        help="Answer 'unsure' often enough for this share of answers to be right. Repeat it to name classes.",
    ),
]
ClassMix = Annotated[
    list[str] | None,
    Option(
        metavar="even|LABEL=SHARE",
        help="How common a class is among the texts to classify. May be repeated. [default: as among the examples]",
    ),
]
Balance = Annotated[
    float | None,
    Option(
        min=0, max=1, help="0 answers the likeliest class, and 1 counts each class's recall equally. [default: 0.5]"
    ),
]
Moved = Annotated[list[str] | None, Option(help="Where the language model is now, if it has moved. May be repeated.")]
Dtype = Annotated[str | None, Option(help="float32, bfloat16, float16, int8, or auto for the model's own.")]
DeviceMap = Annotated[str | None, Option(help="For a model larger than one device: auto, as in Accelerate.")]
Thorough = Annotated[bool, Option("--no-early", help="Read every text with every model and template.")]
Out = Annotated[Path | None, Option(help=f"{_TABLE} to write.")]
Verbatim = Annotated[
    bool, Option("--verbatim", help="Do not escape CSV cells that look like formulas, nor use decimal commas.")
]
Find = Annotated[str | None, Option(metavar="LABEL", help="Take the likeliest texts of this class first.")]
Random = Annotated[bool, Option("--random", help="Take rows at random, as `lleinc count` needs them.")]
Rest = Annotated[
    bool, Option("--rest", help="With --random: leave out the examples, to learn how many a search has missed.")
]
Force = Annotated[bool, Option("--force", help="Replace a file that is not this command's own unchanged output.")]
VariableName = Annotated[
    str | None, Option("--variable", metavar="NAME", help="Of a codebook's several variables, take this one alone.")
]
ShowAnswers = Annotated[
    bool, Option("--show-answers", help="With --random: show earlier answers and guesses, which may sway a coder.")
]


@commands.command()
def demo(model: Annotated[str, Option(help="A hub name or a folder.")] = "distilbert/distilroberta-base") -> None:
    """Learn from 24 bundled, model-written support tickets, and classify 12 more."""
    with reporting():
        from . import workflows

        workflows.demo(model)


@commands.command()
def fit(
    out: Annotated[Path, Option(help="The folder to save into. It will contain the training texts.")],
    train: Annotated[Path | None, Argument(help=f"{_TABLE} of texts and labels, if you have any.")] = None,
    codebook: Annotated[
        Path | None, Option(help="A table of the classes, with a `description` of each. It may have several variables.")
    ] = None,
    codebook_column: Annotated[
        str | None, Option(help="The codebook's column of class names, if it is not obvious.")
    ] = None,
    classes: Annotated[
        list[str] | None,
        Option("--class", metavar="NAME[=DESCRIPTION]", help="A class, which needs no example. May be repeated."),
    ] = None,
    question: Annotated[str | None, Option(help="What you want to know of each text, in plain words.")] = None,
    tags: Annotated[bool, Option("--tags", help="A text may have several of the classes, or none.")] = False,
    order: Annotated[
        str | None, Option(metavar="LOW,...,HIGH", help="The classes as the levels of a scale, from the lowest.")
    ] = None,
    variable: VariableName = None,
    label_words: Annotated[
        list[str] | None, Option(metavar="LABEL=WORD,WORD", help="Words in place of a class's name. May be repeated.")
    ] = None,
    preset: Annotated[str | None, Option(help="fast, balanced or best. [default: balanced]")] = None,
    model: Annotated[
        list[str] | None, Option(help="A hub name or a folder, in place of a preset. Repeat to join.")
    ] = None,
    llm: Annotated[str | None, Option(help="A large language model to ask too, by its name on the server.")] = None,
    language: Annotated[str | None, Option(help="A code such as de. [default: read from the texts]")] = None,
    unlabeled: Annotated[
        Path | None, Option(help="A table or a .txt file of further texts, to learn from too.")
    ] = None,
    text_column: TextColumn = None,
    text_b_column: SecondColumn = None,
    llm_column: LLMColumn = None,
    llm_url: LLMUrl = None,
    llm_share: LLMShare = None,
    max_calls: MaxCalls = None,
    label_column: LabelColumns = None,
    label_separator: Separator = None,
    untagged: Untagged = None,
    template: Annotated[list[str] | None, Option(help="Such as '{text} It was {mask}.' May be repeated.")] = None,
    method: Annotated[str | None, Option(help="lleinc or proto. [default: lleinc]")] = None,
    class_mix: ClassMix = None,
    balance: Balance = None,
    threshold: Threshold = None,
    max_novelty: MaxNovelty = None,
    precision: Precision = None,
    max_length: Annotated[int | None, Option(help="The most tokens in a prompt. [default: 256]")] = None,
    max_windows: Annotated[
        int | None, Option(help="Read a long text in up to this many prompts. [default: 16]")
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Start afresh: keep no setting and no added example that the folder holds.")
    ] = False,
    encoding: Encoding = "utf-8",
    no_header: NoHeader = False,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
    dtype: Dtype = None,
    device_map: DeviceMap = None,
) -> None:
    """Fit a classifier to labelled texts or to class names alone, and estimate its accuracy.

    After editing the table, run the same command again: only new texts are encoded. The folder keeps the
    settings that you do not give anew, and the examples that `lleinc add` or `lleinc label` brought.

    With a codebook of several variables, each one's labels are in the column of its name.

    --header-row and --sheet apply to the examples; without those, to --unlabeled, or else to the codebook.
    """
    with reporting():
        from . import fitting, inputs

        if not (force or llm):
            llm_column = llm_column or inputs.last_llm_column(out)
        if not (train or classes or order or codebook or (llm_column and unlabeled)):
            raise ValueError("Give a table of labelled texts, or name the classes with --codebook or --class, or both.")
        if (text_column or text_b_column) and not (train or unlabeled):
            raise ValueError("A column was named, but there is no table. Give one, or --unlabeled.")
        if (label_column or label_separator or untagged) and not train:
            raise ValueError("--label-column, --label-separator and --untagged need a table of examples.")
        if codebook_column and not codebook:
            raise ValueError("--codebook-column needs a --codebook.")
        layout = inputs.Layout(no_header, header_row, sheet)
        texts = text_column, text_b_column
        source = further = described = None
        if train:
            source = inputs.InputTable(
                train, encoding, layout, *texts, label_column, label_separator, untagged, llm=llm_column
            )
        if unlabeled:
            further = inputs.InputTable(unlabeled, encoding, None if train else layout, *texts, llm=llm_column)
            further.file.has_header = not no_header
        if codebook:
            described = inputs.InputTable(codebook, encoding, None if train or unlabeled else layout).file
        options = {"templates": template, "method": method, "max_length": max_length, "max_windows": max_windows}
        deciding = inputs.decision_settings(class_mix, balance, threshold, max_novelty, precision)
        models = {"model": model, "preset": preset, "language": language, "dtype": dtype, "device_map": device_map}
        task = {"question": question, "tags": tags or None, "order": inputs.order(order)}
        words = {"label_words": inputs.label_words(label_words or [])}
        declared = inputs.assignments(classes or [], "--class")
        large_model = {"llm": llm, "llm_url": llm_url, "llm_column": llm_column, "llm_share": llm_share}
        settings = models | options | deciding | task | words | large_model
        given = fitting.FitInputs(source, further, declared, described, codebook_column)
        fitting.fit(given, out, force, variable, max_calls, **settings)


@commands.command()
def predict(
    folder: Folder,
    texts: Texts,
    out: Annotated[Path | None, Option(help=f"{_TABLE} to write. [default: CSV on standard output]")] = None,
    text_column: TextColumn = None,
    text_b_column: SecondColumn = None,
    llm_column: LLMColumn = None,
    llm_url: LLMUrl = None,
    llm_share: LLMShare = None,
    max_calls: MaxCalls = None,
    class_mix: ClassMix = None,
    balance: Balance = None,
    threshold: Threshold = None,
    max_novelty: MaxNovelty = None,
    precision: Precision = None,
    thorough: Thorough = False,
    explain: Annotated[bool, Option("--explain", help="Add the example that counted most, and its share.")] = False,
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class or tag.")] = False,
    verbatim: Verbatim = False,
    force: Force = False,
    encoding: Encoding = "utf-8",
    no_header: NoHeader = False,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
    variable: VariableName = None,
    model: Moved = None,
    dtype: Dtype = None,
    device_map: DeviceMap = None,
) -> None:
    """Write the input's rows and columns, plus a prediction and a confidence."""
    with reporting():
        from . import inputs, predicting

        layout = inputs.Layout(no_header, header_row, sheet)
        asking = inputs.Asking(llm_url, llm_share, max_calls)
        source = inputs.InputTable(texts, encoding, layout, text_column, text_b_column, llm=llm_column)
        deciding = inputs.decision_settings(class_mix, balance, threshold, max_novelty, precision)
        saved = inputs.SavedFolder(
            folder, model, device_map, dtype, deciding, thorough, asking=asking, variable=variable
        )
        predicting.predict(saved, source, out, explain, probabilities, verbatim, force)


@commands.command()
def evaluate(
    folder: Folder,
    test: Annotated[Path, Argument(help=f"{_TABLE} of texts and their true labels.")],
    out: Annotated[Path | None, Option(help=f"{_TABLE} to write every figure to, with its interval.")] = None,
    coder_column: Annotated[
        str | None, Option(help="The column that says who gave each label, to compare the classifier with people.")
    ] = None,
    html: Annotated[Path | None, Option(help="Also write a self-contained page, with the worst mistakes.")] = None,
    explain: Annotated[
        bool, Option("--explain", help="Have the page quote the training texts that led to each mistake.")
    ] = False,
    verbatim: Verbatim = False,
    force: Force = False,
    text_column: TextColumn = None,
    text_b_column: SecondColumn = None,
    llm_column: LLMColumn = None,
    llm_url: LLMUrl = None,
    llm_share: LLMShare = None,
    max_calls: MaxCalls = None,
    label_column: LabelColumns = None,
    label_separator: Separator = None,
    untagged: Untagged = None,
    class_mix: ClassMix = None,
    balance: Balance = None,
    threshold: Threshold = None,
    max_novelty: MaxNovelty = None,
    precision: Precision = None,
    thorough: Thorough = False,
    encoding: Encoding = "utf-8",
    no_header: NoHeader = False,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
    variable: VariableName = None,
    model: Moved = None,
    dtype: Dtype = None,
    device_map: DeviceMap = None,
) -> None:
    """Measure the accuracy, macro-F1 and kappa on labelled texts, and each class's precision and recall."""
    with reporting():
        from . import inputs, workflows

        layout = inputs.Layout(no_header, header_row, sheet)
        asking = inputs.Asking(llm_url, llm_share, max_calls)
        source = inputs.InputTable(
            test,
            encoding,
            layout,
            text_column,
            text_b_column,
            label_column,
            label_separator,
            untagged,
            llm=llm_column,
            needs_llm=False,
            coder=coder_column,
        )
        deciding = inputs.decision_settings(class_mix, balance, threshold, max_novelty, precision)
        saved = inputs.SavedFolder(
            folder, model, device_map, dtype, deciding, thorough, asking=asking, variable=variable
        )
        workflows.evaluate(saved, source, out, html, explain, verbatim, force)


@commands.command()
def count(
    folder: Folder,
    texts: Texts,
    sample: Annotated[Path, Option(help="A table of random rows of the input, with their true labels.")],
    by: Annotated[str | None, Option(metavar="COLUMN", help="Give the shares for each value of this column.")] = None,
    versus: Annotated[
        str | None, Option(metavar="VALUE", help="With --by: compare the groups with this one. [default: the first]")
    ] = None,
    weight_column: Annotated[str | None, Option(help="The input's column of survey weights.")] = None,
    out: Out = None,
    html: Annotated[Path | None, Option(help="Also write a self-contained page, with a chart.")] = None,
    text_column: TextColumn = None,
    text_b_column: SecondColumn = None,
    llm_column: LLMColumn = None,
    llm_url: LLMUrl = None,
    llm_share: LLMShare = None,
    max_calls: MaxCalls = None,
    label_column: LabelColumns = None,
    label_separator: Separator = None,
    untagged: Untagged = None,
    thorough: Thorough = False,
    verbatim: Verbatim = False,
    force: Force = False,
    encoding: Encoding = "utf-8",
    no_header: NoHeader = False,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
    variable: VariableName = None,
    model: Moved = None,
    dtype: Dtype = None,
    device_map: DeviceMap = None,
) -> None:
    """Estimate each class's or tag's share of the input's rows, and a scale's mean, with intervals that hold.

    `lleinc suggest --random` or `lleinc label --random` draws the sample. The flags for labels apply to the sample,
    and --no-header, --header-row and --sheet to the input.
    """
    with reporting():
        from . import counting, inputs

        layout = inputs.Layout(no_header, header_row, sheet)
        asking = inputs.Asking(llm_url, llm_share, max_calls)
        source = inputs.InputTable(texts, encoding, layout, text_column, text_b_column, llm=llm_column)
        labelled = inputs.InputTable(
            sample,
            encoding,
            None,
            text_column,
            text_b_column,
            label_column,
            label_separator,
            untagged,
            needs_llm=False,
        )
        saved = inputs.SavedFolder(
            folder, model, device_map, dtype, thorough=thorough, asking=asking, variable=variable
        )
        counting.count(
            saved, source, labelled, counting.Breakdown(by, versus, weight_column), out, html, verbatim, force
        )


@commands.command()
def audit(
    folder: Folder,
    top: Annotated[int | None, Option(min=1, help="List this many, suspect or not.")] = None,
    out: Annotated[Path | None, Option(help=f"{_TABLE} to write all the examples to, most suspect first.")] = None,
    verbatim: Verbatim = False,
    force: Force = False,
    variable: VariableName = None,
    model: Moved = None,
    dtype: Dtype = None,
    device_map: DeviceMap = None,
) -> None:
    """List the examples that are probably mislabelled."""
    with reporting():
        from . import inputs, workflows

        workflows.audit(
            inputs.SavedFolder(folder, model, device_map, dtype, variable=variable), top, out, verbatim, force
        )


@commands.command()
def suggest(
    folder: Folder,
    texts: Texts,
    count: Annotated[int, Option(min=1, help="How many rows to suggest.")] = 10,
    find: Find = None,
    random: Random = False,
    rest: Rest = False,
    extend: Annotated[
        Path | None,
        Option(metavar="SAMPLE", help="With --random: keep this sample's rows, and draw those that it lacks."),
    ] = None,
    show_answers: ShowAnswers = False,
    out: Out = None,
    text_column: TextColumn = None,
    text_b_column: SecondColumn = None,
    llm_column: LLMColumn = None,
    llm_url: LLMUrl = None,
    llm_share: LLMShare = None,
    max_calls: MaxCalls = None,
    verbatim: Verbatim = False,
    force: Force = False,
    encoding: Encoding = "utf-8",
    no_header: NoHeader = False,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
    variable: VariableName = None,
    model: Moved = None,
    dtype: Dtype = None,
    device_map: DeviceMap = None,
) -> None:
    """Choose rows to label: those that would teach the most, the likeliest of a class, or random ones."""
    with reporting():
        from . import inputs, sampling, suggesting

        layout = inputs.Layout(no_header, header_row, sheet)
        asking = inputs.Asking(llm_url, llm_share, max_calls)
        source = inputs.InputTable(texts, encoding, layout, text_column, text_b_column, llm=llm_column)
        saved = inputs.SavedFolder(folder, model, device_map, dtype, asking=asking, variable=variable)
        earlier = (
            inputs.InputTable(extend, encoding, None, text_column, text_b_column, needs_llm=False) if extend else None
        )
        order = sampling.Order(find, random, rest)
        suggesting.suggest(saved, source, count, order, earlier, show_answers, out, verbatim, force)


@commands.command()
def label(
    folder: Folder,
    texts: Annotated[Path, Argument(metavar="INPUT", help=f"{_TABLE}, or a .txt file of lines, to label.")],
    into: Annotated[Path, Option(help="A CSV, TSV or JSON Lines file, old or new, to add each answer to.")],
    find: Find = None,
    random: Random = False,
    rest: Rest = False,
    show_answers: ShowAnswers = False,
    text_column: TextColumn = None,
    text_b_column: SecondColumn = None,
    llm_column: LLMColumn = None,
    llm_url: LLMUrl = None,
    max_calls: MaxCalls = None,
    label_column: Annotated[str | None, Option(help="The column of labels, if its name is not obvious.")] = None,
    verbatim: Verbatim = False,
    encoding: Encoding = "utf-8",
    no_header: NoHeader = False,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
    variable: VariableName = None,
    model: Moved = None,
    dtype: Dtype = None,
    device_map: DeviceMap = None,
) -> None:
    """Label the most useful texts with one key each, while the classifier learns from your answers."""
    with reporting():
        from . import inputs, labelling, sampling

        layout = inputs.Layout(no_header, header_row, sheet)
        asking = inputs.Asking(llm_url, max_calls=max_calls)
        source = inputs.InputTable(texts, encoding, layout, text_column, text_b_column, llm=llm_column)
        saved = inputs.SavedFolder(folder, model, device_map, dtype, asking=asking, variable=variable)
        labelling.label(saved, source, sampling.Order(find, random, rest), show_answers, into, label_column, verbatim)


@commands.command()
def add(
    folder: Folder,
    table: Annotated[Path, Argument(help=f"{_TABLE} of texts and labels.")],
    text_column: TextColumn = None,
    text_b_column: SecondColumn = None,
    llm_column: LLMColumn = None,
    llm_url: LLMUrl = None,
    max_calls: MaxCalls = None,
    label_column: LabelColumns = None,
    label_separator: Separator = None,
    untagged: Untagged = None,
    encoding: Encoding = "utf-8",
    no_header: NoHeader = False,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
    variable: VariableName = None,
    model: Moved = None,
    dtype: Dtype = None,
    device_map: DeviceMap = None,
) -> None:
    """Add labelled rows to a saved classifier's examples."""
    with reporting():
        from . import fitting, inputs

        layout = inputs.Layout(no_header, header_row, sheet)
        asking = inputs.Asking(llm_url, max_calls=max_calls)
        source = inputs.InputTable(
            table,
            encoding,
            layout,
            text_column,
            text_b_column,
            label_column,
            label_separator,
            untagged,
            llm=llm_column,
            needs_llm=False,
        )
        fitting.add(inputs.SavedFolder(folder, model, device_map, dtype, asking=asking, variable=variable), source)


@commands.command()
def distil(
    folder: Folder,
    texts: Annotated[Path, Argument(metavar="UNLABELED", help=f"{_TABLE}, or a .txt file of lines, to learn from.")],
    out: Annotated[Path, Option(help="A new folder for the student. It will contain no text.")],
    student: Annotated[str | None, Option(help="An encoder's hub name or folder. [default: a MiniLM]")] = None,
    onnx: Annotated[bool, Option("--onnx", help="Also export it for ONNX Runtime. This needs the onnx extra.")] = False,
    cache: Annotated[Path | None, Option(help="Keep the teacher's work in this folder, for another student.")] = None,
    text_column: TextColumn = None,
    text_b_column: SecondColumn = None,
    llm_column: LLMColumn = None,
    llm_url: LLMUrl = None,
    llm_share: LLMShare = None,
    max_calls: MaxCalls = None,
    thorough: Thorough = False,
    encoding: Encoding = "utf-8",
    no_header: NoHeader = False,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
    variable: VariableName = None,
    model: Moved = None,
    dtype: Dtype = None,
    device_map: DeviceMap = None,
) -> None:
    """Teach a small, fast, standard transformers model to give a classifier's answers.

    If it is interrupted, run the same command again: the texts that the classifier has read are not read twice.
    """
    with reporting():
        from . import inputs, workflows

        layout = inputs.Layout(no_header, header_row, sheet)
        asking = inputs.Asking(llm_url, llm_share, max_calls)
        source = inputs.InputTable(texts, encoding, layout, text_column, text_b_column, llm=llm_column)
        saved = inputs.SavedFolder(
            folder, model, device_map, dtype, thorough=thorough, asking=asking, variable=variable
        )
        workflows.distil(saved, source, out, student, onnx, cache)
