// Asks the server at the given URL in four ways, and prints the text and the report of each.
const { OpenAI } = require("openai");

async function main(baseURL, settings) {
  const client = new OpenAI({ baseURL, apiKey: "none", maxRetries: 0 });
  const { messages, room, halluguard } = JSON.parse(settings);
  const chat = { model: "local", messages, max_tokens: room, halluguard };
  const request = { model: "local", input: messages, max_output_tokens: room, halluguard };
  const found = [];

  const completion = await client.chat.completions.create(chat);
  found.push([completion.choices[0].message.content, completion.halluguard]);

  const chunks = client.chat.completions.stream(chat);
  let last;
  for await (last of chunks);
  found.push([await chunks.finalContent(), last.halluguard]);

  const response = await client.responses.create(request);
  found.push([response.output_text, response.halluguard]);

  let text = "";
  for await (last of await client.responses.create({ ...request, stream: true })) {
    if (last.type === "response.output_text.delta") text += last.delta;
  }
  found.push([text, last.response.halluguard]);
  console.log(JSON.stringify(found));
}

main(...process.argv.slice(2));
