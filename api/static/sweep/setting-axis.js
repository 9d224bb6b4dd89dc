// A searched setting as the horizontal axis of a chart. `place` says where a trial stands on it.
import { valueText } from "../lib/sweeps.js";

const LETTER_WIDTH = 6.5;
const LONGEST_NAME = 20;
const GOLDEN_RATIO = 0.618;

export function settingAxis(field, space) {
  if (Array.isArray(space)) return categories(field, space);
  const scaled = space.log ? Math.log10 : Number;
  const [least, most] = [scaled(space.min), scaled(space.max)];
  const margin = (most - least || 1) * 0.05;
  const text = (place) => valueText(field, space.log ? Number((10 ** place).toPrecision(6)) : place);
  return {
    kind: space.log ? "a log axis" : "a linear axis",
    place: (trial) => scaled(trial.settings[field]),
    range: () => [least - margin, most + margin],
    axis: { size: 30, space: 60, values: (_, all) => all.map(text), ...(space.log && { splits: () => logTicks(space) }) },
  };
}

/** The densest round numbers of which at most six fit. */
function logTicks({ min, max }) {
  const first = Math.floor(Math.log10(min));
  const powers = Array.from({ length: Math.ceil(Math.log10(max)) - first + 1 }, (_, index) => first + index);
  const candidates = [[1, 2, 3, 4, 5, 6, 7, 8, 9], [1, 2, 5], [1, 3], [1]].map((digits) =>
    powers.flatMap((power) => digits.map((digit) => Number(`${digit}e${power}`))).filter((tick) => tick >= min && tick <= max));
  const ticks = candidates.find((each) => each.length <= 6)
    ?? candidates.at(-1).filter((_, index, all) => index % Math.ceil(all.length / 6) === 0);
  return (ticks.length > 1 ? ticks : [min, max]).map(Math.log10);
}

function categories(field, given) {
  const choices = given.every((choice) => typeof choice === "number") ? given.toSorted((a, b) => a - b) : given;
  const keys = choices.map((choice) => JSON.stringify(choice));
  const names = choices.map((choice) => valueText(field, choice, given))
    .map((name) => (name.length > LONGEST_NAME ? `${name.slice(0, 8)}…${name.slice(9 - LONGEST_NAME)}` : name));
  const nameWidth = LETTER_WIDTH * Math.max(...names.map((name) => name.length));
  const slotOf = (plot) => (plot.width - 80) / names.length;
  const isCrowded = (plot) => nameWidth + 6 > slotOf(plot);
  return {
    kind: "an axis of choices",
    // Spread a little to each side, or trials with the same score would hide each other.
    place: (trial) => keys.indexOf(JSON.stringify(trial.settings[field])) + (((trial.number * GOLDEN_RATIO) % 1) - 0.5) * 0.4,
    range: () => [-0.5, choices.length - 0.5],
    axis: {
      splits: (plot) => [...names.keys()].filter((index) => index % Math.ceil(18 / Math.max(slotOf(plot), 1)) === 0),
      values: (_, all) => all.map((index) => names[index]),
      rotate: (plot) => (isCrowded(plot) ? 45 : 0),
      size: (plot) => (isCrowded(plot) ? 20 + nameWidth * 0.71 : 30),
    },
  };
}
