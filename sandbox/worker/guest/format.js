// Shows any value as compact, JSON-like text. It stops soon after maxChars, however large the value is.
(guest) => {
  const { String, getPrototypeOf, isArray, isErrorLike, isView, keys, objectPrototype, quote, slice, tagOf } =
    guest.builtins;
  const MAX_DEPTH = 20;
  const NO_POLICY = { __proto__: null };

  return (root, maxChars) => {
    const ancestors = { __proto__: null };
    let text = "";

    const write = (value, depth) => {
      if (typeof value === "string") text += quote(slice(value, 0, maxChars));
      else if (typeof value === "function") text += `[Function ${String(value.name) || "anonymous"}]`;
      else if (typeof value !== "object" || value === null) text += String(value);
      else if (isErrorLike(value)) text += `${value.name}: ${value.message}${value.code ? ` [${value.code}]` : ""}`;
      else writeObject(value, depth);
    };

    const writeObject = (object, depth) => {
      for (let i = 0; i < depth; i++) if (ancestors[i] === object) return void (text += "[Circular]");
      if (depth === MAX_DEPTH) return void (text += "…");
      ancestors[depth] = object;

      let value = object;
      const isList = isArray(object) || (isView(object) && "length" in object);
      if (!isList && getPrototypeOf(object) !== objectPrototype) {
        // Showing an iterator would use it up.
        if ("next" in object && typeof object.next === "function") return void (text += tagOf(object));
        const form = guest.need("convert")(object, NO_POLICY);
        if (!("value" in form)) return void (text += form.json ?? `[${form.lost}]`);
        value = form.value;
        if (typeof value !== "object" || value === null) return write(value, depth);
      }

      const names = isList || isArray(value) ? null : keys(value);
      text += names ? "{" : "[";
      for (let i = 0; i < (names ?? value).length && text.length <= maxChars; i++) {
        text += (i ? "," : "") + (names ? `${quote(names[i])}:` : "");
        write(value[names ? names[i] : i], depth + 1);
      }
      text += names ? "}" : "]";
    };

    try {
      write(root, 0);
    } catch (thrown) {
      guest.inspect(thrown);
      text += "[cannot be shown]";
    }
    return text;
  };
};
