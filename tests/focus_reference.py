"""The Focus paper's formulas, written out plainly: one whole text, eager attention and a full softmax.

It shares only the spaCy pipeline and the IDF table with the product. It pools attention layer by layer,
where the paper's code keeps every layer's matrix, so that it can run at thousands of tokens at all.
"""

import re

import torch

from halluguard.text.parser import pipeline

ABOUT_TAGS = "In the text that follows, a tag in angle brackets gives the type of the words after it.\n"


def marked(text, method):
    """Each character, with what it is: "tag", "keyword" or "word"."""
    doc = next(pipeline().pipe([text], disable=["parser", "lemmatizer"]))
    kinds = ["word"] * len(text)
    for word in doc:
        if word.ent_type_ or word.pos_ in ("NOUN", "NUM", "PROPN") or not method.keywords:
            kinds[word.idx : word.idx + len(word)] = ["keyword"] * len(word)
    letters = list(zip(text, kinds, strict=True))
    for entity in reversed(doc.ents if method.tags else ()):
        letters[entity.start_char : entity.start_char] = [(letter, "tag") for letter in f"<{entity.label_}> "]
    return letters


def forward(model, ids):
    """Probabilities at every position, and attention max-pooled over layers and heads."""
    attention = torch.zeros(len(ids), len(ids))

    def pool(module, inputs, output):
        torch.maximum(attention, output[1][0].amax(0), out=attention)

    layers = [module for module in model.modules() if type(module).__name__.endswith("Attention")]
    hooks = [layer.register_forward_hook(pool) for layer in layers]
    probabilities = model(torch.tensor([ids]), use_cache=False).logits[0].softmax(-1)
    for hook in hooks:
        hook.remove()
    return probabilities, attention


class Reference:
    """`model` must have been loaded in float32, with eager attention."""

    def __init__(self, model, tokenizer, idf):
        self.model, self.tokenizer, self.idf = model, tokenizer, torch.tensor(idf)
        self.openers = [id for token, id in tokenizer.get_vocab().items() if re.search("<[A-Z]*$", token)]

    def head(self, question, passage, method):
        if method.tags:
            question = ABOUT_TAGS + "".join(letter for letter, _ in marked(question, method))
        content = f"{passage}\n\n{question}" if passage else question
        if not self.tokenizer.chat_template:
            return f"{self.tokenizer.bos_token}{content}\n"
        turn = [{"role": "user", "content": content}]
        return self.tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)

    @torch.inference_mode()
    def __call__(self, sentences, question, method, passage=""):
        """For each sentence, the scores of the tokens that count."""
        text = self.head(question, passage, method)
        owners = [None] * len(text)
        for number, sentence in enumerate(sentences):
            for letter, kind in [(" ", "tag")] * bool(number) + marked(sentence, method):
                text += letter
                owners.append(None if kind == "tag" or letter.isspace() else (number, kind))
        encoding = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        ids = encoding["input_ids"]
        p, attention = forward(self.model, ids)

        # From here on, row i is the position that predicts the token i + 1.
        p, rows, written = p[:-1], range(len(ids) - 1), ids[1:]
        keep = p > method.rho if method.candidates else torch.ones_like(p, dtype=torch.bool)
        if method.tags:
            keep[:, self.openers] = False
        keep[rows, written] = True
        p = p * keep
        if method.idf:
            p = p * self.idf
        p = p / p.sum(-1, keepdim=True)
        g = -p[rows, written].log()
        if method.entropy:
            g += 2 ** -(p * p.clamp(min=1e-30).log2()).sum(-1)

        found = [set(owners[start:end]) for start, end in encoding["offset_mapping"][1:]]
        scores, earlier = [], []
        for number in range(len(sentences)):
            keywords = [i for i in rows if (number, "keyword") in found[i]]
            counted = keywords or [i for i in rows if (number, "word") in found[i]]
            for i in counted:
                if method.propagation and attention[i, earlier].sum() > 0:
                    g[i] += method.gamma * (attention[i, earlier] / attention[i, earlier].sum()) @ g[earlier]
                if keywords:
                    earlier.append(i)
            scores.append(g[counted].tolist())
        return scores
