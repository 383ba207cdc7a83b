// Usage: node client.js BASE_URL ACTION. It prints what the official client gave.
import OpenAI from "openai";

const [baseURL, action] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey: "not-a-real-key" });
const chat = { model: "m", messages: [{ role: "user", content: "hi" }] };

const actions = {
  async ask() {
    return (await client.chat.completions.create(chat)).choices[0].message.content;
  },
  async stream() {
    return await client.chat.completions.stream(chat).finalContent();
  },
  async responses() {
    return (await client.responses.stream({ model: "m", input: "hi" }).finalResponse()).output_text;
  },
  async leave() {
    for await (const chunk of await client.chat.completions.create({ ...chat, stream: true })) {
      if (chunk.choices[0].delta.content) return chunk.choices[0].delta.content;
    }
  },
};

console.log(await actions[action]().catch((error) => `failed: ${error.message}`));
