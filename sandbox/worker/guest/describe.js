// Puts failures into words. A script that succeeds never loads this.
(guest) => {
  const { GUEST_FILENAME, LIMIT, quoteText } = guest;
  const { String, exec, indexOf, isErrorLike, quote, slice } = guest.builtins;
  const MAX_PATH_CHARS = 150;

  const path = (root, keys, depth) => {
    let text = root;
    for (let i = 0; i < depth && text.length <= MAX_PATH_CHARS; i++) {
      const key = keys[i];
      if (typeof key === "number") text += `[${key}]`;
      else text += exec(/^[A-Za-z_$][\w$]*$/, key) ? `.${key}` : `[${quote(key)}]`;
    }
    return text.length > MAX_PATH_CHARS ? `${slice(text, 0, MAX_PATH_CHARS)}…` : text;
  };

  // Of well-formed text, in which each half of a surrogate pair stands for two bytes.
  // The runs are bounded because matching one takes memory for each character.
  const utf8Length = (text) => {
    let bytes = text.length;
    for (const runs of [/[^\0-\x7f]{1,999}/g, /[\u0800-\ud7ff\ue000-\uffff]{1,999}/g]) {
      for (let run; (run = exec(runs, text)); ) bytes += run[0].length;
    }
    return bytes;
  };

  // The line of the innermost frame that is in the script. A frame with no function is a place in parsed text,
  // which is the script only while it is being compiled.
  const lineOf = (error, isCompiling = false) => {
    try {
      const frames = isCompiling ? /^ +at (<\w+>):(\d{1,6}):/gm : /^ +at (?!<eval>).* \((<\w+>):(\d{1,6}):\d+\)$/gm;
      const stack = isErrorLike(error) ? error.stack : "";
      for (let frame; (frame = exec(frames, stack)); ) if (frame[1] !== GUEST_FILENAME) return +frame[2];
    } catch (thrown) {
      guest.inspect(thrown);
    }
    return null;
  };

  const messageOf = (thrown) => {
    try {
      if (!isErrorLike(thrown)) return `Uncaught ${guest.need("format")(thrown, LIMIT.MESSAGE_CHARS)}`;
      const inner = thrown.cause ?? thrown.errors?.[0];
      const text = thrown.message ? `${String(thrown.name)}: ${String(thrown.message)}` : String(thrown.name);
      const detail = isErrorLike(inner) ? String(inner.message) : "";
      return indexOf(text, detail) < 0 ? `${text} (caused by: ${detail})` : text;
    } catch (problem) {
      guest.inspect(problem);
      return "The script threw a value that cannot be described.";
    }
  };

  const missingAwait = (key) => {
    const isConversion = typeof key === "symbol" || key === "toJSON";
    const use = isConversion ? "used a promise as a value" : `read "${key}" of a promise`;
    return `The script ${use}: is an \`await\` missing?`;
  };

  // A Failed, as JSON.
  const failed = (code, message, line = null, call = null) =>
    `{"code":"${code}","message":${quoteText(message, LIMIT.MESSAGE_CHARS)},"line":${line},"call":${call}}`;

  return { path, utf8Length, lineOf, messageOf, missingAwait, failed };
};
