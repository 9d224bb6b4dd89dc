// A box to chat with a model. Each request holds the whole conversation so far.
import { request } from "../lib/api.js";
import { el, redraw } from "../lib/dom.js";
import { showAtField } from "../new-job/form.js";
import { frame } from "../parts/field.js";
import { message } from "../parts/messages.js";
import { bar, button } from "../parts/widgets.js";
import { predictionProblem } from "./conversation.js";
import { aboutReply, samplingSettings } from "./sampling.js";

export function chat(job, signal) {
  const { inputs: [input], answer: [answer] } = job.resolved.declaration;
  const system = frame("system_prompt", el("textarea", { rows: 2, dir: "auto" }), "Use the one that the training chats had.");
  const settings = samplingSettings(system.node);
  const draft = frame("message", el("textarea", { rows: 2, dir: "auto", required: true, onkeydown }),
    "Enter sends it, and Shift+Enter starts a new line.");
  const transcript = el("ol.messages", { role: "log", "aria-label": "Messages", tabindex: 0 });
  const status = el("div");
  const send = el("button.primary", "Send");
  const again = button("Try again", () => reply(turns.slice(0, -1)));
  const afresh = button("Start afresh", () => {
    asking.abort();
    show((turns = []));
    draft.control.focus();
  });
  const form = el("form.stack", { onsubmit }, draft.node, el("div.actions", send, again, afresh), settings.node);
  let turns = [];
  let asking = new AbortController();

  function show(shown, { isWaiting = false, problem } = {}) {
    redraw(transcript, shown.map((turn) => message(turn, turn.prediction && aboutReply(turn.prediction))));
    redraw(status, problem, isWaiting && [
      !turns.length && el("small", "The first reply takes longer, while the model loads."),
      bar(null, "Writing"),
    ]);
    transcript.hidden = afresh.hidden = !shown.length;
    again.hidden = !turns.length;
    send.disabled = again.disabled = isWaiting;
    transcript.scrollTop = transcript.scrollHeight;
  }

  /** Resolves to whether it failed, which leaves the conversation as it was. */
  async function reply(asked) {
    asking = new AbortController();
    const stop = AbortSignal.any([signal, asking.signal]);
    const opening = system.control.value.trim() ? [{ role: "system", content: system.control.value }] : [];
    const messages = [...opening, ...asked.map(({ role, content }) => ({ role, content }))];
    show(asked, { isWaiting: true });
    try {
      const body = { instances: [{ [input.name]: messages }], ...settings.read() };
      const { predictions: [prediction] } = await request("POST", `jobs/${job.id}/predict`, { body, signal: stop });
      show((turns = [...asked, { role: "assistant", content: prediction[answer.name], prediction }]));
      return false;
    } catch (error) {
      if (stop.aborted) return false;
      show(turns, { problem: !showAtField(settings.fields, error) && predictionProblem(error) });
      return true;
    }
  }

  async function onsubmit(event) {
    event.preventDefault();
    const content = draft.control.value;
    if (send.disabled || !content.trim()) return;
    draft.control.value = "";
    const hasFailed = await reply([...turns, { role: "user", content }]);
    if (hasFailed) draft.control.value = [content, draft.control.value].filter(Boolean).join("\n");
  }

  function onkeydown(event) {
    // While composing, as in Japanese, Enter only picks a word.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  }

  show(turns);
  return el("div.stack.chat", transcript, status, form);
}
