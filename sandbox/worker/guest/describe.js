// Puts failures into words. A script that succeeds never loads this.
(guest) => {
  const { GUEST_FILENAME, LIMIT, quoteText } = guest;
  const { String, exec, indexOf, isError, quote, slice } = guest.builtins;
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
  const utf8Length = (text) => {
    let bytes = text.length;
    for (const runs of [/[^\0-\x7f]+/g, /[\u0800-\ud7ff\ue000-\uffff]+/g]) {
      for (let run; (run = exec(runs, text)); ) bytes += run[0].length;
    }
    return bytes;
  };

  // The script's line in the innermost frame that has one.
  const lineOf = (error) => {
    try {
      const frames = /^ +at (?:.* \()?(<[^>]*>):(\d+):\d+\)?$/gm;
      const { stack } = error;
      for (let frame; (frame = exec(frames, stack)); ) {
        if (frame[1] !== GUEST_FILENAME) return +frame[2] > 0 && +frame[2] < 2 ** 31 ? +frame[2] : null;
      }
    } catch (thrown) {
      if (isError(error)) guest.inspect(thrown);
    }
    return null;
  };

  const messageOf = (thrown) => {
    try {
      if (!isError(thrown)) return `Uncaught ${guest.need("format")(thrown, LIMIT.MESSAGE_CHARS)}`;
      const inner = thrown.cause ?? thrown.errors?.[0];
      const text = `${String(thrown.name)}: ${String(thrown.message)}`;
      const detail = isError(inner) ? String(inner.message) : "";
      return indexOf(text, detail) < 0 ? `${text} (caused by: ${detail})` : text;
    } catch (problem) {
      guest.inspect(problem);
      return "The script threw a value that cannot be described.";
    }
  };

  // A Failed, as JSON.
  const failed = (code, message, line = null, call = null) =>
    `{"code":"${code}","message":${quoteText(message, LIMIT.MESSAGE_CHARS)},"line":${line},"call":${call}}`;

  return { path, utf8Length, lineOf, messageOf, failed };
};
