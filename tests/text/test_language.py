import pytest

from halluguard.text.language import is_foreign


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
        "| Pro | $25 | 5 GB |",
        "https://example.fr/le-prix-de-la-livraison",
        "Run `dpkg --liste des paquets`.",
    ],
)
def test_english_with_foreign_words(text):
    assert not is_foreign(text)
