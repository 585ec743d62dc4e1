"""Causal models, which see only what comes before the mask."""

from .featurizer import Featurizer
from .models import LanguageModel


class CausalFeaturizer(Featurizer):
    TEMPLATES = {
        ("en", False): ["{text} This is about {mask}", "{text} It was {mask}"],
        ("en", True): ["Sentence 1: {text} Sentence 2: {text_b} Sentence 1 and Sentence 2 are {mask}"],
        ("zh", False): ["{text}这是关于{mask}", "{text}感觉很{mask}"],
        ("zh", True): ["第一句：{text}第二句：{text_b}这两句话的关系是{mask}"],
    }
    ASKING = "{question} Answer: {mask}"

    @classmethod
    def accepts(cls, model: LanguageModel) -> bool:
        return model.is_causal
