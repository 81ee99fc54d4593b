// Date and performance, on the clock that the server's frames carry.
(guest) => {
  const { Date: NativeDate, construct, defineProperty } = guest.builtins;
  const CREEP_MS = 0.001; // added by each reading, so that a loop which waits for the time to pass ends
  let readings = 0;

  const elapsed = () => guest.now - guest.startedAt + ++readings * CREEP_MS;
  const now = () => {
    const time = guest.startedAt + elapsed();
    return time - (time % 1);
  };

  function Date(...args) {
    if (!new.target) return `${new NativeDate(now())}`;
    return construct(NativeDate, args.length ? args : [now()], new.target);
  }
  const define = (object, name, value) =>
    defineProperty(object, name, { __proto__: null, value, writable: true, configurable: true });
  Date.prototype = NativeDate.prototype;
  define(Date.prototype, "constructor", Date);
  define(Date, "now", now);
  define(Date, "parse", NativeDate.parse);
  define(Date, "UTC", NativeDate.UTC);

  const localeMethod = (kind) =>
    function (locales, options) {
      const time = this.getTime();
      return time === time ? guest.need("locale_date")[kind](locales, options).format(time) : "Invalid Date";
    };
  define(Date.prototype, "toLocaleString", localeMethod("both"));
  define(Date.prototype, "toLocaleDateString", localeMethod("date"));
  define(Date.prototype, "toLocaleTimeString", localeMethod("time"));

  return { Date, performance: { now: elapsed, timeOrigin: guest.startedAt } };
};
