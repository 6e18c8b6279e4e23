export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Uses the nearest-rank method, and returns undefined if there are no values. */
export function quantile(values, share) {
  return Float64Array.from(values).sort()[Math.ceil(share * values.length) - 1];
}
