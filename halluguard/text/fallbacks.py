"""The lines that stand in for an answer, in the language of that answer."""

from typing import NamedTuple

from halluguard.text.language import language_of


class Fallbacks(NamedTuple):
    unsupported: str
    unchecked: str


ENGLISH = Fallbacks(
    "I can't answer that from the sources.", "I couldn't check this answer, so I can't show it."
)
_TRANSLATED = {
    "es": Fallbacks(
        "No puedo responder a eso con las fuentes disponibles.",
        "No he podido comprobar esta respuesta, así que no puedo mostrarla.",
    ),
    "de": Fallbacks(
        "Das kann ich anhand der Quellen nicht beantworten.",
        "Ich konnte diese Antwort nicht prüfen und kann sie daher nicht anzeigen.",
    ),
    "fr": Fallbacks(
        "Je ne peux pas répondre à cela à partir des sources.",
        "Je n'ai pas pu vérifier cette réponse, je ne peux donc pas l'afficher.",
    ),
    "pt": Fallbacks(
        "Não consigo responder a isso com base nas fontes.",
        "Não consegui verificar esta resposta, por isso não posso mostrá-la.",
    ),
    "it": Fallbacks(
        "Non posso rispondere in base alle fonti disponibili.",
        "Non ho potuto verificare questa risposta, quindi non posso mostrarla.",
    ),
    "hi": Fallbacks(
        "उपलब्ध स्रोतों के आधार पर इसका उत्तर देना संभव नहीं है।",
        "इस उत्तर की जाँच नहीं हो सकी, इसलिए इसे दिखाया नहीं जा सकता।",
    ),
    "ja": Fallbacks("手元の資料からはお答えできません。", "この回答は確認できなかったため、表示できません。"),
    "zh": Fallbacks("根据现有资料，我无法回答这个问题。", "我无法核实这个回答，因此不能显示。"),
}


def fallbacks_for(answer: str) -> Fallbacks:
    """English, unless the answer is clearly in one of the languages above."""
    return _TRANSLATED.get(language_of(answer) or "", ENGLISH)
