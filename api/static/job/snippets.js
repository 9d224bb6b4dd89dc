// Code that loads a job's model. It holds no text of the user's, so it is safe to paste.
import { takesImages } from "../lib/jobs.js";
import { writesText } from "./sampling.js";

const MESSAGES = [{ role: "user", content: "Hello" }];
const TABLE = [["Name", "Age"], ["Ann", "31"], ["Bo", "27"]];
const EXAMPLES = { text: "How old is Ann?", passage: "Ann is 31, and Bo is 27.", table: { header: TABLE[0], rows: TABLE.slice(1) } };

/** As both JSON and Python read it. */
const literal = (value) => JSON.stringify(value).replaceAll(/(?<=["\]}])[,:]/g, "$& ");

/** Pairs of a title and its code, for the artifacts that the job has. */
export function snippets(job, artifactNames) {
  const server = new URL(".", location.href).href.replace(/\/$/, "");
  const isImage = takesImages(job);
  const { inputs, keyed } = job.resolved.declaration;
  const isChat = inputs[0].type === "messages";
  const parts = inputs.map(({ name }) => `"Your ${name.replaceAll("_", " ")}"`).join(", ");
  const texts = inputs.length > 1 ? `[[${parts}]]` : `[${parts}]`;
  const asked = keyed && (isChat ? chat(inputs[0].name) : question(inputs));
  const fetchArtifact = (name) => `# hubtune download ${job.id} model --artifact ${name}`;

  const sdk = `import hubtune

client = hubtune.Client("${server}")  # Key: HUBTUNE_TOKEN
job = client.jobs.get("${job.id}")
${asked ? `instance = ${asked.instance}\nprint(job.predict(instance))` : `print(job.predict(${isImage ? `["photo.jpg"]` : texts}))`}`;

  const call = asked
    ? asked.call
    : `inputs = ${isImage ? `tf.stack([tf.io.read_file("photo.jpg")])` : `tf.constant(${texts})`}
print(model.signatures["serving_default"](inputs=inputs))`;

  const savedModel = `# hubtune download ${job.id} model
import tensorflow as tf${isImage ? "" : "\nimport tensorflow_text  # Registers the tokenizer's operations."}${
    isChat ? "\nfrom transformers import AutoTokenizer  # Renders the chat template." : ""}

model = tf.saved_model.load("model")
${call}`;

  const keras = `${fetchArtifact("model.keras")}
import keras
import keras_hub  # Registers the model's layers.${isImage ? "" : "\nimport tensorflow as tf"}

model = keras.saving.load_model("model/model.keras")
inputs = ${isImage ? `keras.utils.img_to_array(keras.utils.load_img("photo.jpg"))[None]` : `tf.constant(${texts})`}
print(model.predict(inputs))${artifactNames.includes("labels.txt") ? "  # In the order of labels.txt." : ""}`;

  const onnx = `${fetchArtifact("model.onnx")}
# pip install numpy onnxruntime ${isImage ? "pillow" : "'tokenizers<1'"}
from model.onnx_model import OnnxModel

print(OnnxModel("model").predict(${asked ? `[${asked.instance}]` : isImage ? `["photo.jpg"]` : texts}))`;

  const openai = `import os

from openai import OpenAI

client = OpenAI(base_url="${server}/v1", api_key=os.environ["HUBTUNE_TOKEN"])
reply = client.chat.completions.create(
    model="${job.id}",
    messages=${literal(MESSAGES)},
)
print(reply.choices[0].message.content)`;

  const shell = asked
    ? `hubtune predict ${job.id} ${asked.arguments}
hubtune predict ${job.id} ${asked.file} --out results.csv`
    : `hubtune predict ${job.id} ${isImage ? "./photos" : "texts.csv"} --out results.csv`;

  const curl = `curl "${server}/jobs/${job.id}/predict" \\
  -H "Authorization: Bearer $HUBTUNE_TOKEN" \\
  -d '{"instances": ${asked ? `[${asked.instance}]` : texts}}'`;

  return [
    ["SDK", sdk],
    writesText(job.resolved.declaration) && ["OpenAI", openai],
    ["TensorFlow", savedModel],
    artifactNames.includes("model.onnx") && ["ONNX", onnx],
    artifactNames.includes("model.keras") && ["Keras", keras],
    ["Terminal", shell],
    !isImage && ["curl", curl],
  ].filter(Boolean);
}

/** An example for a model whose inputs have names. */
function question(inputs) {
  const isOfTable = inputs.some(({ type }) => type === "table");
  function tensor({ name, type }) {
    if (type !== "turns") return `${name}=tf.constant([${literal(type === "table" ? TABLE : EXAMPLES[type] ?? "")}]),`;
    return isOfTable
      ? "previous=tf.zeros([1, 2, 2], tf.bool),  # The last answer's cells."
      : `${name}=tf.constant([""]),  # Earlier questions and answers, joined by spaces, the latest turn first.`;
  }
  const fields = inputs.filter(({ optional }) => !optional).map(({ name, type }) => `    "${name}": ${literal(EXAMPLES[type] ?? "")}`);
  return {
    instance: `{\n${fields.join(",\n")}\n}`,
    call: `print(model.signatures["serving_default"](\n${inputs.map((part) => `    ${tensor(part)}\n`).join("")}))`,
    arguments: `"${EXAMPLES.text}" --about ${isOfTable ? "table.csv" : "passage.txt"}`,
    file: "questions.jsonl",
  };
}

const chat = (name) => ({
  instance: literal({ [name]: MESSAGES }),
  call: `tokenizer = AutoTokenizer.from_pretrained("model/assets.extra")
messages = ${literal(MESSAGES)}
prompt = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
print(model.signatures["serving_default"](inputs=tf.constant([prompt])))`,
  arguments: `"${MESSAGES[0].content}" --temperature 0.7`,
  file: "chats.jsonl",
});
