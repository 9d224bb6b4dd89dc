// The data set: files that upload as soon as they are chosen, or an address.
import { upload } from "../lib/api.js";
import { el, redraw } from "../lib/dom.js";
import { bytes, dotted, percent, plural } from "../lib/format.js";
import { shortName } from "../lib/jobs.js";
import { dropZone } from "../parts/drop-zone.js";
import { bar, button } from "../parts/widgets.js";
import { pack } from "./archive.js";
import { frame, textInput } from "../parts/field.js";

const IMAGE = /\.(jpe?g|png|webp|bmp|gif|tiff?)$/i;
const TEXT = /\.(csv|tsv|txt|jsonl?|xlsx)(\.gz)?$/i;
const TAGGED = /\.(conll\w*|iob2?|bio)(\.gz)?$/i;
const MESSAGE = /"(role|from)"\s*:\s*"(system|developer|user|human)"/;

/** `onChosen` is told whether the files look like "images", "text", "chats" or "entities", if any. */
export function datasetField(signal, onChosen) {
  const input = textInput({ placeholder: "Or a URL, bucket or server path" });
  const zone = dropZone({
    title: "Drop a folder or files here",
    note: "Photos in one folder for each class, a table of texts, chats, questions or entities, or an archive of either.",
    folders: true,
    onFiles: (listing) => (finished = send(listing)),
  });
  const chosen = el("div.chosen", { hidden: true });
  const field = frame("dataset", input, null, [zone, chosen, input]);
  let sending = null;
  let finished;

  function draw(name, note, share) {
    zone.hidden = input.hidden = Boolean(name);
    chosen.hidden = !name;
    redraw(chosen,
      el("div", el("strong", name), el("small", note), sending && bar(share, "Upload")),
      button(sending ? "Stop" : "Remove", clear),
    );
  }

  function change(uri) {
    input.value = uri;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function clear() {
    sending?.abort();
    sending = null;
    change("");
    draw();
    zone.querySelector("button").focus();
  }

  async function send(listing) {
    sending = new AbortController();
    const stop = AbortSignal.any([signal, sending.signal]);
    change("");
    draw("Listing the files…");
    chosen.querySelector("button").focus();
    try {
      const { name, blob, paths } = pack(await listing);
      const start = await blob.slice(0, 2 ** 14).text();
      stop.throwIfAborted();
      onChosen(kindOf(paths, start));
      const size = dotted(paths.length > 1 && plural(paths.length, "file"), bytes(blob.size));
      const title = name.replace(/\.tar$/, "");
      const onProgress = (sent) => {
        const share = sent / (blob.size || 1);
        draw(title, dotted(size, share < 1 ? `${percent(share)} sent` : "storing"), share);
      };
      onProgress(0);
      const { uri } = await upload(blob, name, onProgress, stop);
      sending = null;
      change(uri);
      draw(title, dotted(size, "uploaded"));
    } catch (error) {
      if (stop.aborted) return;
      clear();
      field.showError(error);
    }
  }

  addEventListener("beforeunload", (event) => sending && event.preventDefault(), { signal });
  return {
    ...field,
    isUploading: () => Boolean(sending),
    uploaded: () => finished,
    read: () => input.value.trim(),
    write(uri) {
      input.value = uri;
      if (uri.startsWith("upload://")) draw(shortName(uri), "Uploaded earlier");
    },
  };
}

function kindOf(paths, start) {
  if (paths.some((path) => TAGGED.test(path))) return "entities";
  const [images, texts] = [IMAGE, TEXT].map((kind) => paths.filter((path) => kind.test(path)).length);
  return images > texts ? "images" : texts > 0 ? (MESSAGE.test(start) ? "chats" : "text") : null;
}
