// Dates and times as en-US writes them, in UTC.
(guest) => {
  const { Date } = guest.builtins;
  const { joinParts, readOptions, reusing, unsupported } = guest.need("locale");

  const MONTHS = "January February March April May June July August September October November December".split(" ");
  const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
  const NAME_LENGTHS = { long: Infinity, short: 3, narrow: 1 };
  const ZONE_NAMES = { short: "UTC", long: "Coordinated Universal Time" };
  const DIGITS = ["numeric", "2-digit"];
  const NAMES = Object.keys(NAME_LENGTHS);
  const DATE_FIELDS = ["weekday", "year", "month", "day"];
  const TIME_FIELDS = ["hour", "minute", "second", "fractionalSecondDigits"];

  const DEFAULT_DATE = { year: "numeric", month: "numeric", day: "numeric" };
  const DEFAULT_TIME = { hour: "numeric", minute: "numeric", second: "numeric" };
  const DATE_STYLES = {
    full: { ...DEFAULT_DATE, weekday: "long", month: "long" },
    long: { ...DEFAULT_DATE, month: "long" },
    medium: { ...DEFAULT_DATE, month: "short" },
    short: { ...DEFAULT_DATE, year: "2-digit" },
  };
  const TIME_STYLES = {
    full: { ...DEFAULT_TIME, timeZoneName: "long" },
    long: { ...DEFAULT_TIME, timeZoneName: "short" },
    medium: DEFAULT_TIME,
    short: { hour: "numeric", minute: "numeric" },
  };
  const OPTIONS = {
    dateStyle: Object.keys(DATE_STYLES),
    timeStyle: Object.keys(TIME_STYLES),
    weekday: NAMES,
    year: DIGITS,
    month: [...DIGITS, ...NAMES],
    day: DIGITS,
    hour: DIGITS,
    minute: DIGITS,
    second: DIGITS,
    fractionalSecondDigits: { min: 1, max: 3 },
    hour12: Boolean,
    hourCycle: ["h12", "h23"],
    timeZone: (zone) => /^(etc\/)?utc$/i.test(zone) || unsupported(`The time zone ${zone}`, "UTC"),
    timeZoneName: Object.keys(ZONE_NAMES),
    calendar: ["gregory"],
    numberingSystem: ["latn"],
  };

  // The fields asked for → their pattern, in which each word is a part. A date's second is for a month by name.
  const DATE_PATTERNS = {
    "": [""],
    weekday: ["weekday"],
    year: ["year"],
    month: ["month"],
    day: ["day"],
    "weekday day": ["day weekday"],
    "year month": ["month/year", "month year"],
    "month day": ["month/day", "month day"],
    "year month day": ["month/day/year", "month day, year"],
    "weekday month day": ["weekday, month/day", "weekday, month day"],
    "weekday year month day": ["weekday, month/day/year", "weekday, month day, year"],
  };
  const TIME_PATTERNS = {
    "": "",
    hour: "hour",
    "hour minute": "hour:minute",
    "minute second": "minute:second",
    "hour minute second": "hour:minute:second",
    "minute second fractionalSecondDigits": "minute:second.fractionalSecond",
    "hour minute second fractionalSecondDigits": "hour:minute:second.fractionalSecond",
  };

  const lookUp = (patterns, names, fields) => {
    const asked = names.filter((name) => fields[name]).join(" ");
    return patterns[asked] ?? unsupported(`The combination "${asked}"`, Object.keys(patterns).slice(1).join("; "));
  };

  // `kind` is the caller: "date", "time" or "both" for the methods of Date, and "intl" for Intl.DateTimeFormat.
  const fieldsOf = (options, kind) => {
    const { dateStyle, timeStyle } = options;
    const hasDate = DATE_FIELDS.some((name) => options[name]);
    const hasTime = TIME_FIELDS.some((name) => options[name]);
    if (dateStyle || timeStyle) {
      if (hasDate || hasTime || options.timeZoneName) {
        throw new TypeError("dateStyle and timeStyle cannot be combined with options for single fields");
      }
      if ((kind === "date" && timeStyle) || (kind === "time" && dateStyle)) {
        throw new TypeError(`${kind === "date" ? "timeStyle" : "dateStyle"} needs toLocaleString`);
      }
      return { ...DATE_STYLES[dateStyle], ...TIME_STYLES[timeStyle] };
    }
    const needsDate = !hasDate && (kind === "date" || (kind !== "time" && !hasTime));
    const needsTime = !hasTime && (kind === "time" || (kind === "both" && !hasDate));
    return { ...options, ...(needsDate && DEFAULT_DATE), ...(needsTime && DEFAULT_TIME) };
  };

  const patternOf = (fields, is12Hour) => {
    const date = lookUp(DATE_PATTERNS, DATE_FIELDS, fields).at(NAMES.includes(fields.month) ? -1 : 0);
    let time = lookUp(TIME_PATTERNS, TIME_FIELDS, fields);
    const isClock = fields.hour && (fields.minute || is12Hour);
    if (fields.timeZoneName && !(time ? isClock : fields.month && fields.day)) {
      unsupported("timeZoneName with these fields", "with hour and minute, or with month and day");
    }
    if (fields.hour && is12Hour) time += "\u202fdayPeriod";
    if (fields.timeZoneName) time += time ? " timeZoneName" : "timeZoneName";
    if (!date || !time) return date + time;
    const isDayAndClock = date === "weekday" && isClock && !fields.timeZoneName && !fields.fractionalSecondDigits;
    return date + (isDayAndClock ? " " : fields.month === "long" ? " at " : ", ") + time;
  };

  const dateFormat = (kind) => (locales, given) => {
    const options = readOptions(locales, given, OPTIONS);
    const fields = fieldsOf(options, kind);
    const is12Hour = options.hour12 ?? options.hourCycle !== "h23";
    const pieces = patternOf(fields, is12Hour).match(/ at |\w+|\W+/g);

    const digits = (number, style) => (style === "2-digit" ? `${number % 100}`.padStart(2, "0") : `${number}`);
    const name = (text, style) => text.slice(0, NAME_LENGTHS[style]);
    const writers = {
      weekday: (date) => name(WEEKDAYS[date.getUTCDay()], fields.weekday),
      year: (date) => digits(Math.max(date.getUTCFullYear(), 1 - date.getUTCFullYear()), fields.year), // 0 is 1 BC
      month: (date) =>
        NAMES.includes(fields.month)
          ? name(MONTHS[date.getUTCMonth()], fields.month)
          : digits(date.getUTCMonth() + 1, fields.month),
      day: (date) => digits(date.getUTCDate(), fields.day),
      hour: (date) =>
        is12Hour ? digits(date.getUTCHours() % 12 || 12, fields.hour) : digits(date.getUTCHours(), "2-digit"),
      minute: (date) => digits(date.getUTCMinutes(), "2-digit"),
      second: (date) => digits(date.getUTCSeconds(), "2-digit"),
      fractionalSecond: (date) => `${1000 + date.getUTCMilliseconds()}`.slice(1, 1 + fields.fractionalSecondDigits),
      dayPeriod: (date) => (date.getUTCHours() < 12 ? "AM" : "PM"),
      timeZoneName: () => ZONE_NAMES[fields.timeZoneName],
    };

    const formatToParts = (value = guest.need("clock").Date.now()) => {
      const date = new Date(+value);
      if (Number.isNaN(date.getTime())) throw new RangeError("Invalid time value");
      return pieces.map((piece) =>
        writers[piece] ? { type: piece, value: writers[piece](date) } : { type: "literal", value: piece },
      );
    };

    // As in V8, the narrow space before AM is a plain one outside formatToParts.
    const format = (value) => joinParts(formatToParts(value)).replace("\u202f", " ");
    return { format, formatToParts };
  };

  return Object.fromEntries(["date", "time", "both", "intl"].map((kind) => [kind, reusing(dateFormat(kind))]));
};
