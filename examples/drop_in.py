"""An ordinary OpenPrompt training script. The two marked lines are all that LLE-INC adds or changes."""

import openprompt_lleinc  # added
import torch
from openprompt import PromptDataLoader, PromptForClassification
from openprompt.plms import load_plm
from openprompt.prompts import ManualTemplate
from transformers import AdamW

import tickets

plm, tokenizer, _, wrapper = load_plm("roberta", "distilbert/distilroberta-base")
template = ManualTemplate(tokenizer, '{"placeholder": "text_a"} This is a {"mask"} problem.')
train, test = tickets.read("train"), tickets.read("test")
options = {"tokenizer": tokenizer, "tokenizer_wrapper_class": wrapper, "max_seq_length": 32, "batch_size": 4}

verbalizer = openprompt_lleinc.LLEINCVerbalizer(tokenizer, classes=tickets.CLASSES)  # was ManualVerbalizer
model = PromptForClassification(plm, template, verbalizer, freeze_plm=True)

optimizer = AdamW(model.parameters(), lr=1e-5)
for batch in PromptDataLoader(train, template, shuffle=True, **options):
    loss = torch.nn.functional.cross_entropy(model(batch), batch["label"])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()

predictions = []
for batch in PromptDataLoader(test, template, **options):
    predictions += model(batch).argmax(dim=-1).tolist()

for prediction, example in zip(predictions, test):
    print(f"{tickets.CLASSES[prediction]:<10}{example.text_a}")
print(tickets.count_right(predictions, test))
