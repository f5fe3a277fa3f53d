"""Gemini's generateContent API, with the rules of Gemini 3."""

from tests.providers.server import THOUGHT, Provider, as_json, require, sse, words

SIGNATURE = "c2lnbmVk"


class Gemini(Provider):
    def error(self, message):
        return {"error": {"code": 400, "status": "INVALID_ARGUMENT", "message": message}}

    def check(self, path, body):
        waiting = 0
        for content in body["contents"]:
            parts = content.get("parts")
            require(parts and all(parts), "contents.parts must not be empty.")
            answers = sum("functionResponse" in part for part in parts)
            require(answers == waiting, "Function responses must match the function calls before them.")
            calls = [part for part in parts if "functionCall" in part]
            require(
                not calls or calls[0].get("thoughtSignature") == SIGNATURE,
                "Function call is missing a thought_signature in functionCall parts.",
            )
            waiting = len(calls)
        require(not waiting, "Function responses must match the function calls before them.")

    def answer(self, path, body, says):
        """The signature is on the first call, or else on the last part, which in a stream has no text."""
        text, streams = " ".join(filter(None, [says.preamble, says.text])), "stream" in path
        parts = [{"text": THOUGHT, "thought": True}] if says.thinks else []
        parts += [{"text": each} for each in (words(text) if streams else filter(None, [text]))]
        if says.call:
            parts.append({"functionCall": {"name": says.call[0], "args": says.call[1]}})
        elif streams:
            parts.append({"text": ""})
        parts[-1]["thoughtSignature"] = SIGNATURE
        ending = {"finishReason": "STOP"}
        if says.found or says.cites:
            ending["groundingMetadata"] = _grounding(says, text)
        usage = {"promptTokenCount": 7, "candidatesTokenCount": 5, "totalTokenCount": 12}

        def response(parts, **fields):
            candidate = {"index": 0, "content": {"role": "model", "parts": parts}, **fields}
            return {"candidates": [candidate], "modelVersion": "gemini-3-flash", "usageMetadata": usage}

        if not streams:
            return as_json(response(parts, **ending))
        return sse([*(response([part]) for part in parts[:-1]), response(parts[-1:], **ending)])


def _grounding(says, text):
    """Offsets count bytes."""
    sources, supports = [], []
    for n, sentence in enumerate(says.sentences):
        sources.append({"retrievedContext": {"title": f"source {n}", "text": says.found or "Terms."}})
        start = text.encode().index(sentence.encode())
        segment = {"startIndex": start, "endIndex": start + len(sentence.encode()), "text": sentence}
        supports.append({"segment": segment, "groundingChunkIndices": [n]})
    return {"groundingChunks": sources, "groundingSupports": supports}
