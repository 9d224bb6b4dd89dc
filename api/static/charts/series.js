// Arithmetic on a line's points.

/** The place of the first of the sorted `steps` that is not below `step`. */
export function firstAtOrAfter(steps, step) {
  let [low, high] = [0, steps.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (steps[middle] < step) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function nearest(steps, step) {
  const after = Math.min(firstAtOrAfter(steps, step), steps.length - 1);
  return after > 0 && step - steps[after - 1] < steps[after] - step ? after - 1 : after;
}

/** An exponential moving average, corrected so that its start is not pulled towards 0. */
export function smoothed(values, weight) {
  let [sum, total] = [0, 0];
  return values.map((value) => {
    sum = sum * weight + value;
    total = total * weight + 1;
    return sum / total;
  });
}
