// Code that loads a job's model. It holds no text of the user's, so it is safe to paste.
import { takesImages } from "../lib/jobs.js";

/** Pairs of a title and its code, for the artifacts that the job has. */
export function snippets(job, artifactNames) {
  const server = new URL(".", location.href).href.replace(/\/$/, "");
  const isImage = takesImages(job);
  const parts = job.resolved.declaration.inputs.map(({ name }) => `"Your ${name.replaceAll("_", " ")}"`).join(", ");
  const texts = job.resolved.declaration.inputs.length > 1 ? `[[${parts}]]` : `[${parts}]`;
  const fetchArtifact = (name) => `# hubtune download ${job.id} model --artifact ${name}`;

  const sdk = `import hubtune

client = hubtune.Client("${server}")  # Key: HUBTUNE_TOKEN
job = client.jobs.get("${job.id}")
print(job.predict(${isImage ? `["photo.jpg"]` : texts}))`;

  const savedModel = `# hubtune download ${job.id} model
import tensorflow as tf${isImage ? "" : "\nimport tensorflow_text  # Registers the tokenizer's operations."}

model = tf.saved_model.load("model")
inputs = ${isImage ? `tf.stack([tf.io.read_file("photo.jpg")])` : `tf.constant(${texts})`}
print(model.signatures["serving_default"](inputs=inputs))`;

  const keras = `${fetchArtifact("model.keras")}
import keras
import keras_hub  # Registers the model's layers.${isImage ? "" : "\nimport tensorflow as tf"}

model = keras.saving.load_model("model/model.keras")
inputs = ${isImage ? `keras.utils.img_to_array(keras.utils.load_img("photo.jpg"))[None]` : `tf.constant(${texts})`}
print(model.predict(inputs))${artifactNames.includes("labels.txt") ? "  # In the order of labels.txt." : ""}`;

  const shell = isImage
    ? `hubtune predict ${job.id} ./photos --out results.csv`
    : `hubtune predict ${job.id} texts.csv --out results.csv`;

  return [
    ["SDK", sdk],
    ["TensorFlow", savedModel],
    artifactNames.includes("model.keras") && ["Keras", keras],
    ["Terminal", shell],
  ].filter(Boolean);
}
