// Intl, on the same code as toLocaleString and localeCompare.
(guest) => {
  const { need } = guest;
  const { isEnglish, unsupported } = need("locale");
  const MISSING = "DisplayNames DurationFormat ListFormat Locale PluralRules RelativeTimeFormat Segmenter".split(" ");

  const refusal = (name, supported) =>
    function () {
      unsupported(name, supported);
    };

  // Each can be called with or without `new`, and its methods work when detached, as in sort(collator.compare).
  const service = (name, methods, make) => {
    function Service(locales, options) {
      return Object.assign(new.target ? this : Object.create(Service.prototype), make(locales, options));
    }
    Object.defineProperty(Service, "name", { value: name });
    Service.supportedLocalesOf = (locales = []) => [locales].flat().filter(isEnglish);
    Service.prototype[Symbol.toStringTag] = `Intl.${name}`;
    for (const method of ["formatRange", "formatRangeToParts", "resolvedOptions"]) {
      Service.prototype[method] = refusal(`Intl.${name}'s ${method}`, methods);
    }
    return Service;
  };

  const Intl = {
    Collator: service("Collator", "compare", (...args) => need("locale_order")(...args)),
    NumberFormat: service("NumberFormat", "format, formatToParts", (...args) => need("locale_number")(...args)),
    DateTimeFormat: service("DateTimeFormat", "format, formatToParts", (...args) => need("locale_date").intl(...args)),
  };
  const supported = Object.keys(Intl).join(", ");
  for (const name of MISSING) Intl[name] = refusal(`Intl.${name}`, supported);

  // The usual way for a script to ask for its time zone.
  Intl.DateTimeFormat.prototype.resolvedOptions = () => ({
    locale: "en-US",
    calendar: "gregory",
    numberingSystem: "latn",
    timeZone: "UTC",
  });

  return { Intl };
};
