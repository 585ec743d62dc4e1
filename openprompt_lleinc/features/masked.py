"""Masked and encoder-decoder models, which see the whole prompt."""

from .featurizer import Featurizer
from .models import LanguageModel


class MaskedFeaturizer(Featurizer):
    TEMPLATES = {
        ("en", False): ["{text} It was {mask}.", "[ Topic : {mask} ] {text}"],
        ("en", True): ["{text}? {mask}, {text_b}"],
        ("zh", False): ["{text}这是关于{mask}的。", "{text}感觉很{mask}。"],
        ("zh", True): ["{text}？{mask}，{text_b}"],
    }
    ASKING = "{question} {mask}."

    @classmethod
    def accepts(cls, model: LanguageModel) -> bool:
        return not model.is_causal
