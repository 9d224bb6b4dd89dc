// Tables to download. Users' text stays text in a spreadsheet and under `cat`.
import { el, printable } from "./dom.js";

const FORMULA = /^(\s*[=+@-]|[\t\n])/;
const NUMBER = /^\s*[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

function cell(value) {
  if (typeof value === "number") return value;
  const text = printable(value ?? "");
  const inert = FORMULA.test(text) && !NUMBER.test(text) ? `'${text}` : text;
  // Always in quotes: where a spreadsheet splits at semicolons, a formula could follow one.
  return `"${inert.replaceAll('"', '""')}"`;
}

export function saveCsv(filename, rows) {
  // Without the byte order mark, Excel reads UTF-8 as a local code page.
  const text = `\ufeff${rows.map((row) => row.map(cell).join(",")).join("\n")}\n`;
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  el("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
