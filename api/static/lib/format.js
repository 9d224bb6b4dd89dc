// Figures, times and names in words.

const NONE = "–";
const SHARES = new Set(["utilization", "input_wait_share"]);
const LABELS = {
  lora_rank: "LoRA rank",
  multi_label: "Multi-label",
  gpus: "GPUs",
  max_gpu_hours: "Max GPU hours",
  ema_decay: "EMA decay",
  webhook_url: "Webhook URL",
  dataset: "Data set",
  validation_dataset: "Validation data",
  test_dataset: "Test data",
  utilization: "GPU use",
  memory_bytes: "GPU memory",
  input_wait_share: "Time waiting for input",
};

const wholeNumbers = new Intl.NumberFormat();
const fourDigits = new Intl.NumberFormat([], { maximumSignificantDigits: 4 });
const compactNumbers = new Intl.NumberFormat([], { notation: "compact", maximumFractionDigits: 2 });
const percentages = new Intl.NumberFormat([], { style: "percent", maximumFractionDigits: 1 });
const moments = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "short" });
const clockTimes = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });

export const count = (number) => wholeNumbers.format(number);
export const compact = (number) => compactNumbers.format(number);
export const percent = (share) => (share == null ? NONE : percentages.format(share));
export const moment = (time) => (time ? moments.format(new Date(time)) : NONE);
export const clock = (time) => clockTimes.format(new Date(time));
export const plural = (number, one, many = `${one}s`) =>
  `${count(number)} ${number === 1 ? one : many}`;
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export function figure(number) {
  if (number == null) return NONE;
  const isExtreme = number !== 0 && (Math.abs(number) < 0.001 || Math.abs(number) >= 1e6);
  return isExtreme ? Number(number.toPrecision(3)).toExponential() : fourDigits.format(number);
}

/** Writes numbers that spread like `values` in full, down to about a hundredth of their spread. */
export function inUnits(values) {
  const decimals = 2 - Math.floor(Math.log10(values?.deviation));
  if (!(Math.abs(decimals) <= 12)) return figure;
  return new Intl.NumberFormat([], { maximumFractionDigits: Math.max(decimals, 0), signDisplay: "negative" }).format;
}

export function bytes(size) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log10(Math.max(size, 1)) / 3), units.length - 1);
  return `${figure(Number((size / 1000 ** power).toPrecision(3)))} ${units[power]}`;
}

/** As GPU makers and nvidia-smi count it. */
export const memory = (size) => `${figure(Number((size / 2 ** 30).toFixed(1)))} GiB`;

export function duration(seconds) {
  if (Math.round(seconds) < 90) return `${Math.round(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 90 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const secondsBetween = (start, end) =>
  Math.max(0, ((end ? new Date(end) : new Date()) - new Date(start)) / 1000);

export function ago(time) {
  const minutes = Math.floor(secondsBetween(time) / 60);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)} h ago` : moment(time);
}

/** For our own names, such as a metric's or a setting's. Never for users' text. */
export const label = (name) =>
  LABELS[name] ?? name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** Gives a task's metric its title and format, wherever it is shown. */
export function learnMetric({ name, title, is_share }) {
  LABELS[name] = title;
  if (is_share) SHARES.add(name);
}

export const learnMetrics = (job) => job.resolved?.declaration.metrics.forEach(learnMetric);

export const isShare = (name) => SHARES.has(name);

export function metric(name, value) {
  if (name === "memory_bytes" && value != null) return memory(value);
  return isShare(name) ? percent(value) : figure(value);
}

/** With its sign. That of a share is in percentage points. */
export function metricChange(name, change) {
  const size = figure(Number(Math.abs(isShare(name) ? change * 100 : change).toPrecision(3)));
  return `${change > 0 ? "+" : change < 0 ? "−" : ""}${size}${isShare(name) ? " points" : ""}`;
}
