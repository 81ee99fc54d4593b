// Numbers as en-US writes them. Like ICU, this rounds the shortest decimal form, so that 1.005 gives 1.01.
(guest) => {
  const { joinParts, readOptions, reusing, unsupported } = guest.need("locale");

  // Code → symbol, narrow symbol, fraction digits. A symbol that is left out is the code.
  // prettier-ignore
  const CURRENCIES = {
    USD: ["$", "$"], EUR: ["€", "€"], GBP: ["£", "£"], JPY: ["¥", "¥", 0], CNY: ["CN¥", "¥"], INR: ["₹", "₹"],
    CAD: ["CA$", "$"], AUD: ["A$", "$"], NZD: ["NZ$", "$"], HKD: ["HK$", "$"], MXN: ["MX$", "$"], BRL: ["R$", "R$"],
    KRW: ["₩", "₩", 0], ILS: ["₪", "₪"], VND: ["₫", "₫", 0], TWD: ["NT$", "$"], PHP: ["₱", "₱"], CHF: [], AED: [],
    SAR: [], SEK: ["", "kr"], NOK: ["", "kr"], DKK: ["", "kr"], ISK: ["", "kr", 0], PLN: ["", "zł"], CZK: ["", "Kč"],
    SGD: ["", "$"], ZAR: ["", "R"], TRY: ["", "₺"], THB: ["", "฿"], RUB: ["", "₽"], NGN: ["", "₦"], MYR: ["", "RM"],
    ARS: ["", "$"], CLP: ["", "$", 0], KWD: ["", "", 3], BHD: ["", "", 3],
  };
  const COMPACT = { short: ["", "K", "M", "B", "T"], long: ["", "thousand", "million", "billion", "trillion"] };
  const OPTIONS = {
    style: ["decimal", "percent", "currency"],
    currency: (code) => `${code}`.toUpperCase(),
    currencyDisplay: ["symbol", "narrowSymbol", "code"],
    currencySign: ["standard", "accounting"],
    notation: ["standard", "compact"],
    compactDisplay: ["short", "long"],
    signDisplay: ["auto", "always", "exceptZero", "negative", "never"],
    useGrouping: [true, false, "auto", "always", "min2"],
    roundingMode: ["halfExpand", "halfEven", "halfTrunc", "ceil", "floor", "expand", "trunc"],
    trailingZeroDisplay: ["auto", "stripIfInteger"],
    numberingSystem: ["latn"],
    minimumIntegerDigits: { min: 1, max: 21 },
    minimumFractionDigits: { min: 0, max: 100 },
    maximumFractionDigits: { min: 0, max: 100 },
    minimumSignificantDigits: { min: 1, max: 21 },
    maximumSignificantDigits: { min: 1, max: 21 },
  };

  // A decimal is 0.<digits> × 10^point, with no zero at either end of its digits.
  const ZERO = { digits: "", point: 1 };
  const decimal = (digits, point) => {
    const first = digits.search(/[1-9]/);
    return first < 0 ? ZERO : { digits: digits.slice(first).replace(/0+$/, ""), point: point - first };
  };
  const shift = (number, places) => (number.digits ? { digits: number.digits, point: number.point + places } : ZERO);

  // Text is read exactly, as it may have more digits than a number can hold.
  const toDecimal = (value, number) => {
    const isExact = typeof value === "bigint" || (typeof value === "string" && number && /^[-+]?[\d.]+$/.test(value));
    const [, whole, fraction, exponent] = /(\d*)\.?(\d*)(?:e(.*))?$/.exec(isExact ? value : Math.abs(number));
    return decimal(whole + fraction, whole.length + +(exponent ?? 0));
  };

  const round = (number, kept, mode, isNegative) => {
    const { digits, point } = number;
    if (kept >= digits.length || !digits) return number;
    const head = digits.slice(0, Math.max(kept, 0));
    const tail = kept < 0 ? "0" : digits.slice(kept);
    let goesUp = mode === "expand" || mode === (isNegative ? "floor" : "ceil");
    if (mode.startsWith("half")) {
      goesUp = tail === "5" ? mode === "halfExpand" || (mode === "halfEven" && /[13579]$/.test(head)) : tail > "5";
    }
    if (!goesUp) return decimal(head, point);
    const raised = `${BigInt(head) + 1n}`;
    return decimal(raised, point - kept + raised.length);
  };

  // Gives a function from the place of the point to the least and the most digits to show, counted from the first.
  const precisionOf = (options, usualMin, usualMax) => {
    const { minimumSignificantDigits: minDigits, maximumSignificantDigits: maxDigits } = options;
    const { minimumFractionDigits: minFraction, maximumFractionDigits: maxFraction } = options;
    if (minDigits > maxDigits || (!minDigits && !maxDigits && minFraction > maxFraction)) {
      throw new RangeError("The minimum number of digits is above the maximum");
    }
    if (minDigits || maxDigits) return () => [minDigits ?? 1, maxDigits ?? 21];
    if (options.notation === "compact" && (minFraction ?? maxFraction) === undefined) {
      return (point) => [point, Math.max(point, 2)];
    }
    const min = minFraction ?? Math.min(usualMin, maxFraction ?? usualMin);
    const max = maxFraction ?? Math.max(usualMax, min);
    return (point) => [point + min, point + max];
  };

  const currencyOf = ({ currency: code, currencyDisplay }) => {
    if (!code) throw new TypeError('The style "currency" needs the option currency, such as "USD"');
    if (!CURRENCIES[code]) unsupported(`The currency ${code}`, Object.keys(CURRENCIES).join(", "));
    const [symbol, narrowSymbol, digits = 2] = CURRENCIES[code];
    return { symbol: { symbol, narrowSymbol }[currencyDisplay ?? "symbol"] || code, digits };
  };

  const numberFormat = (locales, given) => {
    const options = readOptions(locales, given, OPTIONS);
    const { style = "decimal", signDisplay = "auto", roundingMode = "halfExpand", compactDisplay = "short" } = options;
    const isCompact = options.notation === "compact";
    const currency = style === "currency" ? currencyOf(options) : null;
    const isAccounting = currency && options.currencySign === "accounting";
    if (isCompact && (style === "percent" || isAccounting || (currency && compactDisplay === "long"))) {
      unsupported("This compact notation", "decimal numbers, and currencies in the short form with the standard sign");
    }
    const precision = precisionOf(options, currency?.digits ?? 0, currency?.digits ?? (style === "percent" ? 0 : 3));
    const grouping = (options.useGrouping ?? "auto") === "auto" && isCompact ? "min2" : options.useGrouping;
    const groupsFrom = grouping === false ? Infinity : grouping === "min2" ? 5 : 4;

    // Rounding can carry a number into the next unit, as with 999,999 and 1M.
    const scale = (exact, isNegative) => {
      const unitOf = (point) => (isCompact ? Math.min(Math.max(Math.floor((point - 1) / 3), 0), 4) : 0);
      const inUnit = (unit) => {
        const scaled = shift(exact, -3 * unit);
        return [round(scaled, precision(scaled.point)[1], roundingMode, isNegative), unit];
      };
      const [rounded, unit] = inUnit(unitOf(exact.point));
      return unitOf(rounded.point + 3 * unit) > unit ? inUnit(unit + 1) : [rounded, unit];
    };

    const addDigits = (add, { digits, point }) => {
      const whole = digits.slice(0, Math.max(point, 0)).padEnd(point, "0");
      const integer = whole.padStart(options.minimumIntegerDigits ?? 1, "0");
      let end = integer.length < groupsFrom ? integer.length : integer.length % 3 || 3;
      add("integer", integer.slice(0, end));
      for (; end < integer.length; end += 3) {
        add("group", ",");
        add("integer", integer.slice(end, end + 3));
      }
      let fraction = point < 0 ? "0".repeat(-point) + digits : digits.slice(point);
      if (fraction || options.trailingZeroDisplay !== "stripIfInteger") {
        fraction = fraction.padEnd(precision(point)[0] - point, "0");
      }
      add("decimal", fraction && ".");
      add("fraction", fraction);
    };

    const signOf = (isNegative, isZero) => {
      if (signDisplay === "never" || (isZero && ["exceptZero", "negative"].includes(signDisplay))) return "";
      return isNegative ? "-" : signDisplay === "always" || signDisplay === "exceptZero" ? "+" : "";
    };

    const formatToParts = (value) => {
      const number = Number(value);
      const isNegative = number < 0 || Object.is(number, -0);
      const hasDigits = typeof value === "bigint" || Number.isFinite(number);
      const exact = hasDigits ? shift(toDecimal(value, number), style === "percent" ? 2 : 0) : ZERO;
      const [rounded, unit] = scale(exact, isNegative);
      const sign = signOf(isNegative, hasDigits ? !rounded.digits : Number.isNaN(number));
      const isBracketed = isAccounting && sign === "-";

      const parts = [];
      const add = (type, text) => text && parts.push({ type, value: text });
      if (isBracketed) add("literal", "(");
      else add(sign === "-" ? "minusSign" : "plusSign", sign);
      if (currency) add("currency", currency.symbol);
      if (currency && hasDigits && /\p{L}$/u.test(currency.symbol)) add("literal", "\xa0");
      if (hasDigits) addDigits(add, rounded);
      else if (Number.isNaN(number)) add("nan", "NaN");
      else add("infinity", "∞");
      if (unit && compactDisplay === "long") add("literal", " ");
      add("compact", COMPACT[compactDisplay][unit]);
      if (style === "percent") add("percentSign", "%");
      if (isBracketed) add("literal", ")");
      return parts;
    };

    return { format: (value) => joinParts(formatToParts(value)), formatToParts };
  };

  return reusing(numberFormat);
};
