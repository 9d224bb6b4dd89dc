// A confusion matrix. With many classes the table shows a few of them, beside a map of them all:
// at first those most confused with each other, and then those around the class that the user picks.
import { themed } from "../charts/marks.js";
import { el, redraw } from "../lib/dom.js";
import { count, percent, plural } from "../lib/format.js";

const MOST_IN_TABLE = 12;
const MAP_PIXELS = 640;
const SHADES = 6;

export function confusionMatrix({ classes, confusion }, signal) {
  const rows = classes.map(() => ({ total: 0, cells: new Map() }));
  for (const [actual, predicted, examples] of confusion) {
    rows[actual].cells.set(predicted, examples);
    rows[actual].total += examples;
  }
  const caption = "Rows are labels, and columns are what the model said.";
  if (classes.length <= MOST_IN_TABLE) return [el("p.muted", caption), grid(classes, rows, [...classes.keys()])];

  const errors = confusion.filter(([actual, predicted]) => actual !== predicted).sort((a, b) => b[2] - a[2]);
  const picker = el("select", { "aria-label": "Classes to show", onchange: draw },
    el("option", "The most confused classes"),
    classes.map((name) => el("option", name)),
  );
  const map = el("canvas.confusion-map", { width: MAP_PIXELS, height: MAP_PIXELS, role: "img", "aria-label": "All classes" });
  const excerpt = el("div");

  function draw() {
    const picked = picker.selectedIndex - 1;
    const related = errors.filter((cell) => picked < 0 || cell[0] === picked || cell[1] === picked);
    const around = [...(picked < 0 ? [] : [picked]), ...related.flatMap((cell) => cell.slice(0, 2))];
    const shown = [...new Set(around.length ? around : classes.keys())].slice(0, MOST_IN_TABLE);
    redraw(excerpt, grid(classes, rows, shown));
    drawMap(map, rows, picked);
  }

  map.onclick = ({ offsetY }) => {
    picker.selectedIndex = 1 + Math.min(Math.floor((offsetY / map.clientHeight) * classes.length), classes.length - 1);
    draw();
  };
  addEventListener("themechange", draw, { signal });
  draw();
  return [
    el("p.muted", `${caption} Pick a class, or a row of the map of all ${count(classes.length)}, to see what it is confused with.`),
    el("div.confusion-parts", el("div.stack", picker, map), excerpt),
  ];
}

function grid(classes, rows, shown) {
  const isExcerpt = shown.length < classes.length;
  const heading = (scope, name) => el("th", { scope, title: name }, el("span", name));

  function cell(actual, examples, said, isRight) {
    const share = examples / (rows[actual].total || 1);
    return el("td", {
      class: isRight ? "right" : "wrong",
      "data-shade": Math.ceil(Math.sqrt(share) * SHADES),
      title: `${plural(examples, "example")} of ${classes[actual]} (${percent(share)}) taken for ${said}`,
    }, count(examples));
  }

  function row(actual) {
    const counts = shown.map((predicted) => rows[actual].cells.get(predicted) ?? 0);
    const elsewhere = counts.reduce((rest, each) => rest - each, rows[actual].total);
    return el("tr",
      heading("row", classes[actual]),
      shown.map((predicted, place) => cell(actual, counts[place], classes[predicted], predicted === actual)),
      isExcerpt && cell(actual, elsewhere, "another class", false),
    );
  }

  const names = [...shown.map((index) => classes[index]), ...(isExcerpt ? ["(any other)"] : [])];
  return el("div.scroller", { tabindex: 0 },
    el("table.confusion", { "aria-label": "Confusion matrix" },
      el("thead", el("tr", el("td"), names.map((name) => heading("col", name)))),
      el("tbody", shown.map(row)),
    ),
  );
}

function drawMap(canvas, rows, picked) {
  const pen = canvas.getContext("2d");
  const pitch = MAP_PIXELS / rows.length;
  const size = Math.max(pitch, 3); // A lone mistake among 1,000 classes stays visible.
  const [right, wrong] = [themed("series-0"), themed("heat")];
  pen.reset();
  pen.fillStyle = themed("line");
  if (picked >= 0) pen.fillRect(0, picked * pitch, MAP_PIXELS, size);
  rows.forEach(({ cells, total }, actual) => {
    for (const [predicted, examples] of cells) {
      pen.fillStyle = predicted === actual ? right : wrong;
      pen.globalAlpha = 0.2 + 0.8 * Math.sqrt(examples / total);
      pen.fillRect(predicted * pitch, actual * pitch, size, size);
    }
  });
}
