// Reads JSON so that writing it again gives the same numbers. JSON.parse() alone would round an id
// of 64 bits, and turn 1.0 into 1.

function keepDigits(_, value, context) {
  const isChanged = typeof value === "number" && context && context.source !== String(value);
  return isChanged ? JSON.rawJSON(context.source) : value;
}

/** A number that JavaScript cannot hold becomes an object that only JSON.stringify() can show. */
export const parseExact = (text) => JSON.parse(text, keepDigits);
