// The end of a job's log, which follows new lines while the user is at the bottom.
import { get } from "../lib/api.js";
import { el, redraw } from "../lib/dom.js";
import { clock, count } from "../lib/format.js";
import { button, emptyState, problem } from "../parts/widgets.js";

const BATCH = 500;
const MOST_SHOWN = 5000;

export default function logsTab(id, signal) {
  const [above, lines] = [el("div"), el("div.log", { role: "log", "aria-live": "off", tabindex: 0, hidden: true })];
  let [skipped, last] = [0, 0]; // The lines shown are those after `skipped`, up to `last`.

  async function read(after, limit) {
    const { data } = await get(`jobs/${id}/logs`, { after, limit }, signal);
    return data.map((line) => el("div", el("time", clock(line.created_at)), el("span", line.message)));
  }

  async function update(job) {
    const isAtBottom = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 24;
    const missing = job.log_count - last;
    if (missing > 0) {
      const after = last + (missing > (last ? MOST_SHOWN : BATCH) ? missing - BATCH : 0);
      const fresh = await read(after, job.log_count - after);
      if (after > last) {
        lines.replaceChildren();
        skipped = after;
      }
      lines.append(...fresh);
      last = after + fresh.length;
      for (; isAtBottom && last - skipped > MOST_SHOWN; skipped++) lines.firstChild.remove();
    }
    draw();
    if (isAtBottom) lines.scrollTop = lines.scrollHeight;
  }

  async function showEarlier() {
    const [before, after] = [skipped, Math.max(0, skipped - BATCH)];
    try {
      const earlier = await read(after, before - after);
      if (skipped !== before) return; // Another click, or trimming, came between.
      lines.prepend(...earlier);
      lines.scrollTop = 0;
      skipped = after;
      draw();
    } catch (error) {
      redraw(above, problem(error));
    }
  }

  function draw() {
    lines.hidden = !last;
    redraw(above,
      !last && emptyState("Nothing has been logged", el("p", "The trainer's output appears here as it is written.")),
      skipped > 0 && button(`Show earlier lines (${count(skipped)})`, showEarlier),
    );
  }

  return { node: el("div.stack", above, lines), update };
}
