// The buttons under a list that comes a page at a time.
import { el } from "../lib/dom.js";
import { button } from "./widgets.js";

/** `cursors` has the last id of each page before this one, and `turnTo` takes its like. */
export const pager = (page, cursors, turnTo) =>
  (page.has_more || cursors.length > 0) && el("div.actions.pager",
    button("Newer", () => turnTo(cursors.slice(0, -1)), { disabled: !cursors.length }),
    button("Older", () => turnTo([...cursors, page.data.at(-1).id]), { disabled: !page.has_more }),
  );
