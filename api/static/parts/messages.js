// A chat's messages, one below the other.
import { el } from "../lib/dom.js";

export const message = ({ role, content }, note) =>
  el("li", { "data-role": role }, el("small", role), el("p", { dir: "auto" }, content), note);

export const messageList = (messages) =>
  el("ol.messages", { "aria-label": "Messages" }, messages.map((each) => message(each)));
