"""Students of a preset, from 8 shots and up to 2,000 unlabelled texts, judged through transformers."""

import tempfile
import time
import warnings

from draws import arguments, draw, read, score, unlabelled
from presets import classifier_for
from transformers import pipeline


def main():
    parser = arguments(__doc__)
    parser.add_argument("--tasks", nargs="+", default=["complaints", "counterfactual_en", "agnews", "clinc150"])
    parser.add_argument("--model", default="best", help="the teacher's preset or models")
    parser.add_argument("--student")
    parser.add_argument("--seed", type=int, default=0, help="which draw of the examples")
    parser.add_argument("--onnx", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for task in args.tasks:
        pool, test = read(args, task)
        train = draw(pool, 8, args.seed)
        teacher, start = classifier_for(args, args.model).fit(train.text, train.label), time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            result = teacher.distil(unlabelled(args, task, 2000), folder, student=args.student, onnx=args.onnx)
            taken = time.perf_counter() - start
            answers = pipeline("text-classification", folder, truncation=True)(test.text.tolist())
        scores = (score(task, test, own) for own in (teacher.predict(test.text), [own["label"] for own in answers]))
        print("{}: the teacher {:.1f}, the student {:.1f}, after {:.0f} s".format(task, *scores, taken))
        print(result, flush=True)


if __name__ == "__main__":
    main()
