// A table that was pasted as CSV, or as a spreadsheet's cells.

const SEPARATORS = ["\t", ";", ",", "|"]; // On a tie the earlier wins, being rarer inside a cell.

/** Gives { header, rows }, or throws an error for the user. Lines end in \n, as a textarea's do. */
export function parseTable(text) {
  const readings = SEPARATORS.map((separator) => records(text, separator));
  const fit = (all) => (all[0]?.length > 1 ? all.filter((cells) => cells.length === all[0].length).length : 0);
  const [header, ...rows] = readings.reduce((best, each) => (fit(each) > fit(best) ? each : best));
  if (!rows.length) throw new Error("A table needs a header, and at least one row below it.");
  const wide = rows.findIndex((cells) => cells.slice(header.length).some(Boolean));
  if (wide >= 0) throw new Error(`Row ${wide + 1} has more cells than the header. Put quotes around a cell that holds the separator.`);
  return { header, rows: rows.map((cells) => header.map((_, column) => cells[column] ?? "")) };
}

function records(text, separator) {
  const field = new RegExp(`(?: *"([^"]*(?:""[^"]*)*)" *|([^${separator}\n]*))([${separator}\n]|$)`, "g");
  const all = [[]];
  for (const [, quoted, plain, end] of text.matchAll(field)) {
    all.at(-1).push(quoted?.replaceAll('""', '"') ?? plain.trim());
    if (!end) break;
    if (end === "\n") all.push([]);
  }
  return all.filter((cells) => cells.some(Boolean));
}
