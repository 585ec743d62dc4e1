"""LLE-INC on a Llama. A causal model reads from left to right, so the mask ends the template."""

import openprompt_lleinc
from openprompt import PromptDataLoader, PromptForClassification
from openprompt.plms import load_plm
from openprompt.prompts import ManualTemplate
from openprompt_lleinc import LLEINCVerbalizer, predict_logits

import tickets

plm, tokenizer, _, wrapper = load_plm("llama", "HuggingFaceTB/SmolLM2-135M")
template = ManualTemplate(tokenizer, 'Complaint: {"placeholder": "text_a"} This is a problem with the {"mask"}')


def loader(examples):
    return PromptDataLoader(examples, template, tokenizer=tokenizer, tokenizer_wrapper_class=wrapper)


model = PromptForClassification(plm, template, LLEINCVerbalizer(tokenizer, tickets.CLASSES), freeze_plm=True)
model.verbalizer.fit(model, loader(tickets.read("train")))

test = tickets.read("test")
print(tickets.count_right(predict_logits(model, loader(test)).argmax(dim=1).tolist(), test))
