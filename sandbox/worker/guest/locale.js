// What all locale-aware code shares: the one locale, and reading options so that none is silently ignored.
(guest) => {
  const unsupported = (what, supported) => {
    throw new RangeError(`${what} is not supported in the sandbox. Supported: ${supported}.`);
  };

  const isEnglish = (locale) => /^en(-us)?$/i.test(locale);

  // In a list the first locale wins, so the rest do not matter. "default" is a common way to name none.
  const checkLocale = (locales) => {
    const locale = Array.isArray(locales) ? locales[0] : locales;
    if (locale === undefined || locale === "default" || isEnglish(locale)) return;
    unsupported(`The locale ${guest.need("format")(locale, 100)}`, '"en-US", "en" or undefined');
  };

  // The table gives each option a list of values, a range { min, max } or a function that reads it.
  const readOptions = (locales, options, table) => {
    checkLocale(locales);
    const chosen = { __proto__: null };
    for (const name in options) {
      const value = options[name];
      if (value === undefined || name === "localeMatcher") continue;
      if (!Object.hasOwn(table, name)) unsupported(`The option ${name}`, Object.keys(table).join(", "));
      const rule = table[name];
      const refuse = (supported) => unsupported(`${name}: ${guest.need("format")(value, 100)}`, supported);
      if (typeof rule === "function") chosen[name] = rule(value);
      else if (Array.isArray(rule)) chosen[name] = rule.includes(value) ? value : refuse(rule.join(", "));
      else if (value >= rule.min && value <= rule.max) chosen[name] = Math.floor(value);
      else refuse(`${rule.min} to ${rule.max}`);
    }
    return chosen;
  };

  // Scripts pass equal options again and again from a loop or a sort, and reading them costs more than the work.
  const reusing = (make) => {
    const MAX_KEPT = 16;
    const made = new Map();
    return (locales, options) => {
      let key = `${locales}`;
      for (const name in options) key += `\0${name}\0${typeof options[name]}${options[name]}`;
      let found = made.get(key);
      if (!found) {
        if (made.size === MAX_KEPT) made.clear();
        made.set(key, (found = make(locales, options)));
      }
      return found;
    };
  };

  const joinParts = (parts) => parts.map((part) => part.value).join("");

  const formatList = (list, locales, options) => {
    checkLocale(locales);
    return Array.from(list, (item) => item?.toLocaleString(locales, options) ?? "").join(",");
  };

  return { checkLocale, formatList, isEnglish, joinParts, readOptions, reusing, unsupported };
};
