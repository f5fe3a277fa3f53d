import pytest

from halluguard.text.language import LanguageGate, is_foreign, language_of
from halluguard.text.split.splitter import split


@pytest.mark.parametrize(
    "text",
    [
        "Vous avez 30 jours.",
        "Livraison gratuite.",
        "El envío es gratis.",
        "Die Rückgabefrist beträgt 30 Tage.",
        "Il costo è di 20 euro.",
        "O prazo é de 30 dias",
        "退货期限为30天。",
        "退货需要90天！",
        "送料は無料！",
        "iPhone 15 Pro的价格是999美元。",
        "Срок возврата 30 дней.",
        "यह मुफ़्त है।",
    ],
)
def test_short_foreign_sentences(text):
    assert is_foreign(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Paris.",
        "Rio de Janeiro.",
        "Pico de gallo, carne asada, al pastor",
        "Tacos de pollo con mole cost $12.",
        "Café de la Paix opens at 9.",
        'He said "je ne sais pas du tout".',
        "Its name is 東京.",
        "π = 3.14",
        "α = 0.05, β = 0.2, Δx = λ/2.",
        "Tokyo (東京).",
        "Address: 東京都千代田区丸の内一丁目",
        "| Иван Петров | Москва |",
        "Espresso, latte, cappuccino, macchiato.",
        "Sides: pico de gallo, queso fresco, frijoles negros.",
        "| Pro | $25 | 5 GB |",
        "https://example.fr/le-prix-de-la-livraison",
        "Run `dpkg --liste des paquets`.",
    ],
)
def test_english_with_foreign_words(text):
    assert not is_foreign(text)


@pytest.mark.parametrize(
    ("prompt", "answer", "expected"),
    [
        ("¿Puedo devolver la chaqueta?", "Sí. El envío es gratis. Total: 18 €", [True, True, True]),
        ("", "Das hängt von der Art ab:\n- **Express:** 18 € (2 Werktage)\n- Standard", [True, True, True]),
        ("¿Puedo devolver la chaqueta?", "Yes. You have 30 days. Paris.", [False, False, False]),
        ("", "The films are:\n- La vita è bella\n- 千と千尋の神隠し", [False, False, False]),
        ("", "The error reads:\n> Die Datei wurde nicht gefunden.", [False, False]),
        ("", "Déjà vu.", [False]),
        ("Which books?", "| Title |\n|---|\n| Преступление и наказание |", [False, False]),
        ("¿Qué es esto, por favor?", "Déjà vu.", [True]),
        ("", "That is easy. Die Frist beträgt 90 Tage. Paris.", [False, True, False]),
    ],
)
def test_unclear_words_take_the_language_around_them(prompt, answer, expected):
    gate, sources = LanguageGate(), ["Error 2: Die Datei wurde nicht gefunden.", "Déjà vu"]
    assert [gate.is_foreign(sentence, prompt, sources) for sentence in split(answer)] == expected


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("El envío es gratis.", "es"),
        ("Der Versand ist kostenlos.", "de"),
        ("La livraison est gratuite.", "fr"),
        ("O prazo é de 30 dias.", "pt"),
        ("La spedizione è gratuita.", "it"),
        ("यह मुफ़्त है।", "hi"),
        ("送料は無料です。", "ja"),
        ("运费全免。", "zh"),
        ("Its name is 東京.", "en"),
        ("Срок возврата 30 дней.", None),
    ],
)
def test_naming_the_language(text, language):
    assert language_of(text) == language
