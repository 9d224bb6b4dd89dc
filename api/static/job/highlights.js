// Answers shown where they were found: in their passage, or in their table.
import { el } from "../lib/dom.js";
import { dotted, label, percent } from "../lib/format.js";
import { warning } from "../parts/widgets.js";
import { colourOf } from "./boxes.js";

const HIGHLIGHTED = ["span", "cells", "entities"];

export const partOf = (parts, ...types) => parts.find(({ type }) => types.includes(type));
export const isHighlighted = ({ answer }) => Boolean(partOf(answer, ...HIGHLIGHTED));

/** `answers` are one prediction, or all the right answers. Entities that `others` lack stand out. */
export function highlighted(job, instance, answers, others) {
  const { inputs, answer: parts, keyed } = job.resolved.declaration;
  const source = keyed ? instance[partOf(inputs, "passage", "table").name] : instance;
  const { name, type } = partOf(parts, ...HIGHLIGHTED);
  const all = (some) => some.flatMap((each) => each[name] ?? []);
  if (type === "entities") return entities(source, all(answers), others && all(others), job.data?.classes ?? []);
  const [start, end] = parts.filter((part) => part.type === "offset").map((part) => part.name);
  const spans = () => answers.filter((each) => each[start] != null).map((each) => ({ start: each[start], end: each[end] }));
  return [
    verdict(answers, parts),
    type === "cells" ? grid(source, all(answers)) : passage(source, spans(), (text) => el("mark", text)),
    answers.some((each) => each.truncated)
      && warning(`The question${type === "cells" ? " or the table" : ""} did not fit whole, so the model read only a part.`),
  ];
}

/** An answer in words alone. */
export function inWords(answer, parts) {
  const value = answer[parts[0].name];
  return Array.isArray(value) ? value.map((each) => `${each.text} [${each.label}]`).join(", ") : value;
}

export const turnList = (turns) =>
  turns.length > 0 && el("ol.turns", { "aria-label": "Earlier questions" }, turns.map(({ question, answer }) =>
    el("li", el("bdi", question), answer != null && [" ", el("bdi.said", answer || "No answer")])));

function verdict(answers, parts) {
  const texts = [...new Set(answers.map((each) => inWords(each, parts)))];
  const details = parts.slice(1).map(({ name, type }) => {
    const value = answers[0]?.[name];
    if (value == null || value === "none") return null;
    return { number: () => `${label(name)} ${percent(value)}`, text: () => `${label(name)}: ${value}` }[type]?.();
  });
  return el("p.verdict",
    texts.map((text, index) => [index > 0 && " or ", text ? el("strong", el("bdi", text)) : el("em", "No answer")]),
    details.some(Boolean) && [" ", el("span.muted", dotted(...details))],
  );
}

function entities(text, found, others, classes) {
  const keyOf = ({ label, start, end }) => `${start} ${end} ${label}`;
  const agreed = new Set((others ?? found).map(keyOf));
  function mark(words, entity) {
    const differs = !agreed.has(keyOf(entity));
    const title = dotted(entity.score != null && `Score ${percent(entity.score)}`, differs && "The other side differs");
    const node = el("mark.entity", { class: differs && "differs", title: title || null }, words, " ", el("bdi", entity.label));
    node.style.setProperty("--colour", colourOf(entity.label, classes));
    return node;
  }
  return [passage(text, found, mark), !found.length && el("p.muted", "No entities.")];
}

function passage(text, spans, mark) {
  const characters = [...text]; // Offsets count code points, and a string's own indices do not.
  const between = (start, end) => characters.slice(start, end).join("").replaceAll("\r", "");
  const pieces = [];
  let at = 0;
  for (const span of spans.toSorted((a, b) => a.start - b.start || b.end - a.end)) {
    if (span.start < at) continue; // Right answers often overlap.
    pieces.push(between(at, span.start), mark(between(span.start, span.end), span));
    at = span.end;
  }
  return scrolledToMark(el("blockquote.source", { dir: "auto", tabindex: 0 }, pieces, between(at)));
}

function grid({ header, rows }, cells) {
  const chosen = new Set(cells.map(String));
  const cell = (value, row, column) => {
    const text = String(value ?? "");
    return chosen.has(`${row},${column}`) ? el("td.marked", el("mark", text)) : el("td", text);
  };
  return scrolledToMark(el("div.source", { tabindex: 0, role: "group", "aria-label": "Table" }, el("table",
    el("thead", el("tr", header.map((name) => el("th", { scope: "col" }, String(name ?? ""))))),
    el("tbody", rows.map((values, row) => el("tr", values.map((value, column) => cell(value, row, column))))),
  )));
}

/** Once it has a size. `scrollIntoView` would move the page as well. */
function scrolledToMark(box) {
  const observer = new ResizeObserver(() => {
    if (!box.clientHeight) return;
    observer.disconnect();
    const mark = box.querySelector(".differs") ?? box.querySelector("mark");
    if (!mark) return;
    const [inner, outer] = [mark, box].map((node) => node.getBoundingClientRect());
    if (inner.bottom > outer.bottom) box.scrollTop = inner.top - outer.top - outer.height / 3;
    if (inner.right > outer.right) box.scrollLeft = inner.left - outer.left - outer.width / 3;
  });
  observer.observe(box);
  return box;
}
