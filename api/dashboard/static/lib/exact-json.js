// Reads JSON so that writing it again gives the same numbers. JSON.parse() alone would round an id
// of 64 bits, and turn 1.0 into 1.

function keepDigits(_, value, context) {
  const isChanged = typeof value === "number" && context && context.source !== String(value);
  return isChanged ? JSON.rawJSON(context.source) : value;
}

function keepLongIntegers(key, value, context) {
  const isLong = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return isLong ? keepDigits(key, value, context) : value;
}

/** A number that JavaScript cannot hold becomes an object that only JSON.stringify() can show. */
export const parseExact = (text) => JSON.parse(text, keepDigits);

/** This leaves the service's own figures as numbers. Only users' data has any that are too long. */
export const parseAnswer = (text) => JSON.parse(text, keepLongIntegers);
