// Finds the line of a program at which it failed. The service knows it for an uncaught exception of
// Python, or in a session. Other compilers and runtimes name it in stderr, each in nearly the same way.

const SEARCHED_CHARACTERS = 20_000;
const LONGEST_MESSAGE = 300;
// A message such as these is not of a failure, whatever line it names.
const ASIDE = /\b(warning|note|notice|deprecated):|^In file included/i;

// prettier-ignore
const EXTENSIONS = {
  python: "py", javascript: "js", typescript: "ts", bash: "sh", c: "c", cpp: "cpp", go: "go",
  rust: "rs", r: "R", ruby: "rb", php: "php",
};

/** Java's file is named after its class, and an operator's language may choose any name. */
function isMainFile(path, language, { code, main_file, files }) {
  const name = path.replace(/^(file:\/\/)?(\/workspace\/|\.\/)/, "");
  if (main_file) return name === main_file;
  if (Object.hasOwn(EXTENSIONS, language)) return name === `main.${EXTENSIONS[language]}`;
  if (language === "java") {
    const types = code.matchAll(/\b(?:class|enum|interface|record)\s+([\w$]+)/g);
    return name === "Main.java" || [...types].some(([, type]) => name === `${type}.java`);
  }
  return !name.includes("/") && !files?.some((file) => `/${file.path}`.endsWith(`/${name}`));
}

/** Reads "main.c:3", "main.sh: line 3", "main.php on line 3", "main.pl line 3" and "main.php(3)". */
const PLACE = /(?:^|[\s(])((?:file:\/\/)?[\w./$-]+\.[A-Za-z]\w*)(?::|:? line | on line |\()(\d+)/;
// These lines go on with the message above them: an indented one, or a frame of PHP's or Go's.
const CONTINUATION = /^(\s|$|#\d+ |Stack trace:|goroutine |[\w.*/()]+\(.*\)$)/;

/** Returns each message of the text with the first line of the main file that it names, if any. */
function messagesIn(text, isMain) {
  const messages = [];
  for (const whole of text.split("\n")) {
    const line = whole.slice(0, 2 * LONGEST_MESSAGE);
    if (!messages.length || !CONTINUATION.test(line)) messages.push({ message: line });
    const [, path, number] = line.match(PLACE) ?? [];
    const latest = messages.at(-1);
    if (path && isMain(path) && !ASIDE.test(latest.message)) latest.line ??= Number(number);
  }
  return messages;
}

function findFailure(job, request) {
  const isMain = (path) => isMainFile(path, job.language, request);
  const hasLine = ({ line }) => line;
  if (job.status === "compile_error") {
    return messagesIn(job.stderr.slice(0, SEARCHED_CHARACTERS), isMain).find(hasLine);
  }
  const end = (request.stderr_to_stdout ? job.stdout : job.stderr).slice(-SEARCHED_CHARACTERS);
  if (job.language === "bash") {
    // A shell goes on after an error, so only its last words can say what it failed of.
    const message = end.trimEnd().split("\n").at(-1);
    const [, name, line] = message.match(/^(\S+): line (\d+): /) ?? [];
    return (
      name && (job.session_id ? name === "bash" : isMain(name)) && { message, line: Number(line) }
    );
  }
  // Earlier messages may be of errors that the program caught.
  const messages = messagesIn(end, isMain);
  const last = messages.findLast(hasLine);
  // Node gives a syntax error's place on a line of its own, before its message.
  const named = messages
    .slice(messages.indexOf(last))
    .find(({ message }) => /^\w*Error\b/.test(message));
  return last && { ...last, message: (named ?? last).message };
}

/** Returns the job's error with its `line`, or null if no line is known to have failed. */
export function failedLine(job, request) {
  const { error, status } = job;
  if (error?.line) return error;
  // An exception without a line was raised outside the program's own code.
  if (!["failed", "compile_error"].includes(status) || error.type !== status) return null;
  const found = findFailure(job, request);
  return found
    ? { ...error, line: found.line, message: found.message.slice(0, LONGEST_MESSAGE) }
    : null;
}
