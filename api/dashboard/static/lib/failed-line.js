// Finds the line of a program at which it failed. The service knows it for an uncaught exception of
// Python or Node. Other compilers and runtimes name it in stderr, each in nearly the same way.

const SEARCHED_CHARACTERS = 20_000;
const LONGEST_MESSAGE = 300;
// These places are not that of a failure. A compiler quotes the source after a number and a bar.
const ASIDE = /\b(warning|note|notice|deprecated)\b:|^In file included|^\s*\d* \|/i;

// prettier-ignore
const EXTENSIONS = {
  python: "py", javascript: "js", typescript: "ts", bash: "sh", c: "c", cpp: "cpp", go: "go",
  rust: "rs", r: "R", ruby: "rb", php: "php",
};

/** Java's file is named after its class, and an operator's language may choose any name. */
function isMainFile(path, language, { main_file, files }) {
  const name = path.replace(/^(file:\/\/)?(\/workspace\/|\.\/)/, "");
  if (main_file) return name === main_file;
  if (Object.hasOwn(EXTENSIONS, language)) return name === `main.${EXTENSIONS[language]}`;
  return !name.includes("/") && !files?.some((file) => `/${file.path}`.endsWith(`/${name}`));
}

/** Reads "main.c:3", "main.sh: line 3", "main.php on line 3", "main.pl line 3" and "main.php(3)". */
function placeIn(text) {
  const place = /(?:^|[\s(])((?:file:\/\/)?[\w./$-]+\.[A-Za-z]\w*)(?::|:? line | on line |\()(\d+)/;
  const [, path, line] = text.slice(0, 2 * LONGEST_MESSAGE).match(place) ?? [];
  return path && { path, line: Number(line) };
}

function placesInMainFile({ stderr, language }, request, isCompiler) {
  const text = isCompiler
    ? stderr.slice(0, SEARCHED_CHARACTERS)
    : stderr.slice(-SEARCHED_CHARACTERS);
  const places = [];
  let heading = ""; // Rust, Go and Java give the message first, and its places on indented lines.
  for (const line of text.split("\n")) {
    const isIndented = /^\s/.test(line);
    if (line && !isIndented && !/^goroutine |^[\w.*/()]+\(.*\)$/.test(line)) heading = line;
    const message = isIndented ? heading : line;
    const place = placeIn(line);
    const isInJavaLibrary = /^\s+at (java|jdk)\.[\w.]+\//.test(line);
    if (!place || isInJavaLibrary || ASIDE.test(line) || ASIDE.test(message)) continue;
    if (isMainFile(place.path, language, request)) places.push({ line: place.line, message });
  }
  return places;
}

/** Returns the job's error with its `line`, or null if no line is known to have failed. */
export function failedLine(job, request) {
  if (job.error?.line) return job.error;
  if (!["failed", "compile_error"].includes(job.status) || job.error.type !== job.status)
    return null;
  const stderr = request.stderr_to_stdout && !job.stderr ? job.stdout : job.stderr;
  const places = placesInMainFile({ ...job, stderr }, request, job.status === "compile_error");
  // A stack trace starts with the innermost frame. A shell goes on after an error, so only one on
  // the last line can be what it failed of.
  const isShell = job.language === "bash";
  const place = isShell ? places.at(-1) : places[0];
  if (!place || (isShell && !stderr.trimEnd().endsWith(place.message.trimEnd()))) return null;
  return { ...job.error, line: place.line, message: place.message.slice(0, LONGEST_MESSAGE) };
}
