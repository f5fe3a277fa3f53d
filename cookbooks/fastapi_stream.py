"""A FastAPI app that streams guarded text to a browser, on this machine only.

pip install ".[llamaindex]" llama-index-llms-openai-like fastapi uvicorn
OPENAI_BASE_URL=http://127.0.0.1:8080/v1 python cookbooks/fastapi_stream.py
"""

import os
import sys
from typing import Annotated

import uvicorn
from fastapi import Body, FastAPI
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, StreamingResponse
from llama_index.core import SummaryIndex
from llama_index.core.base.response.schema import AsyncStreamingResponse
from llama_index.core.llms import LLM
from llama_index.core.schema import TextNode
from llama_index.llms.openai_like import OpenAILike

from halluguard import Guard
from llama_index_halluguard import GuardedQueryEngine

FACTS = [
    "The museum is open from Tuesday to Sunday. It closes at 6 pm.",
    "A ticket costs $12. Children get in free.",
]

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Ask the museum</title>
<form>
  <label>Question <input name="question" size="50" maxlength="500" required></label>
  <button>Ask</button>
</form>
<p id="answer" aria-live="polite" style="white-space: pre-wrap"></p>
<script>
  const form = document.querySelector("form"), answer = document.querySelector("#answer");
  let asking;
  form.onsubmit = async (event) => {
    event.preventDefault();
    asking?.abort();
    const { signal } = (asking = new AbortController());
    answer.textContent = "";
    try {
      const response = await fetch("ask", {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ question: form.question.value }),
        signal,
      });
      if (!response.ok) throw new Error(response.statusText);
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      // append() adds text, so nothing that the model writes is read as HTML.
      for (let part; !(part = await reader.read()).done; ) answer.append(part.value);
    } catch {
      if (!signal.aborted) answer.append("\\n[The answer broke off. Please ask again.]");
    }
  };
</script>
</html>
"""


def create_app(llm: LLM, guard: Guard) -> FastAPI:
    index = SummaryIndex([TextNode(text=text) for text in FACTS])
    engine = GuardedQueryEngine(index.as_query_engine(llm=llm, streaming=True), guard=guard)
    app = FastAPI(openapi_url=None)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

    @app.get("/")
    def page() -> HTMLResponse:
        return HTMLResponse(PAGE)

    @app.post("/ask")
    async def ask(question: Annotated[str, Body(embed=True, max_length=500)]) -> StreamingResponse:
        response = await engine.aquery(question)
        assert isinstance(response, AsyncStreamingResponse)
        # When the client leaves, the server cancels this stream, and the guard closes the model's.
        return StreamingResponse(
            response.response_gen, media_type="text/plain", headers={"X-Content-Type-Options": "nosniff"}
        )

    return app


def local_model(url: str) -> LLM:
    return OpenAILike(
        model="local", api_base=url, api_key="none", is_chat_model=True, temperature=0, max_tokens=80
    )


if __name__ == "__main__":
    model = local_model(os.environ.get("OPENAI_BASE_URL") or sys.exit(__doc__))
    uvicorn.run(create_app(model, Guard()), host="127.0.0.1", port=8000)
