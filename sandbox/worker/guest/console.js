// The console. Each entry leaves at once, so that it survives a timeout.
(guest) => {
  const { KIND, LIMIT, need, quoteText } = guest;
  const { exec, slice } = guest.builtins;
  const DROPPED = `[console output past ${LIMIT.CONSOLE_CHARS} characters was dropped]`;

  let room = LIMIT.CONSOLE_CHARS - DROPPED.length - 1;
  let isFull = false;
  let indent = "";
  const counts = { __proto__: null };
  const startTimes = { __proto__: null };

  const show = (value) => (typeof value === "string" ? value : need("format")(value, room));

  const join = (args) => {
    let text = "";
    let next = 0;
    if (args.length > 1 && typeof args[0] === "string") {
      const template = args[next++];
      const specifiers = /%[sdifoOjc%]/g;
      let end = 0;
      for (let found; next < args.length && (found = exec(specifiers, template)); end = found.index + 2) {
        text += slice(template, end, found.index) + substitute(found[0], found[0] === "%%" ? "%" : args[next++]);
      }
      text += slice(template, end);
    }
    for (; next < args.length && text.length <= room; next++) text += (next ? " " : "") + show(args[next]);
    return text;
  };

  const substitute = (specifier, value) => {
    if (specifier === "%c") return "";
    return show(specifier === "%i" && typeof value === "number" ? value - (value % 1) : value);
  };

  const write = (prefix, args) => {
    if (isFull) return;
    const text = indent + prefix + join(args);
    if (isFull) return; // a getter logged while it was being shown
    isFull = text.length >= room;
    if (!isFull || room > 1) guest.post(KIND.LOG, 0, quoteText(text, room - 1));
    room -= text.length + 1; // with its newline, so that empty entries run out too
    if (isFull) guest.post(KIND.LOG, 0, quoteText(DROPPED, DROPPED.length));
    guest.flush();
  };

  const level =
    (prefix) =>
    (...args) =>
      write(prefix, args);
  const log = level("");
  const now = () => need("clock").performance.now();

  const group = (...args) => {
    if (args.length) write("", args);
    if (!isFull) indent += "  ";
  };

  const timeLog = (label = "default", ...args) => {
    if (label in startTimes) write(`${label}: ${(now() - startTimes[label]) | 0} ms${args.length ? " " : ""}`, args);
  };

  const console = {
    log,
    info: log,
    debug: log,
    dirxml: log,
    warn: level("[warn] "),
    error: level("[error] "),
    trace: level("[trace] "),
    dir: (value) => log(value),
    table: (rows) => log(rows),
    assert: (holds, ...args) => void (holds || write(`[error] Assertion failed${args.length ? ": " : ""}`, args)),
    group,
    groupCollapsed: group,
    groupEnd: () => void (indent = slice(indent, 2)),
    count: (label = "default") => log(`${label}: ${(counts[label] = (counts[label] ?? 0) + 1)}`),
    countReset: (label = "default") => void delete counts[label],
    time: (label = "default") => void (startTimes[label] = now()),
    timeLog,
    timeEnd(label = "default") {
      timeLog(label);
      delete startTimes[label];
    },
    clear() {},
  };
  return { console };
};
