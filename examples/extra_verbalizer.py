"""ProtoVerb as an extra verbalizer beside ManualVerbalizer, on a frozen model."""

import openprompt_lleinc
from openprompt import PromptDataLoader, PromptForClassification
from openprompt.plms import load_plm
from openprompt.prompts import ManualTemplate, ManualVerbalizer
from openprompt_lleinc import EnsembleVerbalizer, ProtoVerbalizer, predict_logits

import tickets

plm, tokenizer, _, wrapper = load_plm("roberta", "distilbert/distilroberta-base")
template = ManualTemplate(tokenizer, '{"placeholder": "text_a"} This is a {"mask"} problem.')
train, test = (
    PromptDataLoader(tickets.read(split), template, tokenizer=tokenizer, tokenizer_wrapper_class=wrapper)
    for split in ("train", "test")
)

manual = ManualVerbalizer(tokenizer, classes=tickets.CLASSES, label_words=["payment", "shipping", "software"])
both = EnsembleVerbalizer([manual, ProtoVerbalizer(tokenizer, plm, classes=tickets.CLASSES)])
both.fit(PromptForClassification(plm, template, both, freeze_plm=True), train)

for name, verbalizer in (("label words", manual), ("with ProtoVerb", both)):
    logits = predict_logits(PromptForClassification(plm, template, verbalizer), test)
    print(f"{name}: {tickets.count_right(logits.argmax(dim=1).tolist(), test.raw_dataset)}")
