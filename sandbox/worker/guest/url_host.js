// Parses the host of a URL into its canonical text, or null if it is not valid.
(guest) => {
  const percent = guest.need("percent");
  const FORBIDDEN = /[\0\t\n\r #/:<>?@[\\\]^|]/;
  // Letters that IDNA only lowers. The others need its tables, or its rules for joiners and right-to-left text.
  const PLAIN_LABEL = /^[\w\-À-ÖØ-öø-įıĴ-ľŁ-ňŊ-žЀ-џぁ-ゖァ-ヺー一-龥가-힣]*$/;

  const ipv4Number = (part) => {
    if (/^0x[\da-f]*$/.test(part)) return parseInt(`0${part.slice(2)}`, 16);
    if (/^0[0-7]*$/.test(part)) return parseInt(part, 8);
    return /^[1-9]\d*$/.test(part) ? +part : NaN;
  };

  const ipv4 = (parts) => {
    const numbers = parts.map(ipv4Number);
    const last = numbers.pop();
    if (numbers.length > 3 || !numbers.every((n) => n < 256) || !(last < 256 ** (4 - numbers.length))) return null;
    const address = numbers.reduce((sum, n, i) => sum + n * 256 ** (3 - i), last);
    return [24, 16, 8, 0].map((shift) => (address >>> shift) & 255).join(".");
  };

  const ipv6 = (text) => {
    const pair = (high, low) => (high * 256 + +low).toString(16);
    const hex = text.replace(/(?<=:)(\d+)\.(\d+)\.(\d+)\.(\d+)$/, (dotted, a, b, c, d) =>
      ipv4([a, b, c, d]) === dotted ? `${pair(a, b)}:${pair(c, d)}` : dotted,
    );
    const halves = hex.split("::").map((half) => (half ? half.split(":") : []));
    const missing = 8 - halves.flat().length;
    if (halves.length > 2 || (halves.length === 2 ? missing < 1 : missing !== 0)) return null;
    const pieces = [...halves[0], ...Array(missing).fill("0"), ...(halves[1] ?? [])];
    if (!pieces.every((piece) => /^[\da-f]{1,4}$/i.test(piece))) return null;

    const full = pieces.map((piece) => parseInt(piece, 16).toString(16)).join(":");
    for (let zeros = 8; zeros > 1; zeros--) {
      const run = new RegExp(`(^|:)0(:0){${zeros - 1}}(:|$)`);
      if (run.test(full)) return `[${full.replace(run, "::")}]`;
    }
    return `[${full}]`;
  };

  // RFC 3492, whose parameters are the numbers below.
  const punycode = (label) => {
    const digit = (value) => "abcdefghijklmnopqrstuvwxyz0123456789"[value];
    const codes = Array.from(label, (char) => char.charCodeAt(0));
    const ascii = label.replace(/[^\0-\x7f]/g, "");
    let text = ascii && `${ascii}-`;
    let [done, previous, delta, bias] = [ascii.length, 128, 0, 72];
    for (const next of [...new Set(codes)].filter((code) => code > 127).sort((a, b) => a - b)) {
      delta += (next - previous) * (done + 1);
      for (const code of codes) {
        if (code < next) delta++;
        if (code !== next) continue;
        let rest = delta;
        for (let k = 36, least; rest >= (least = Math.min(Math.max(k - bias, 1), 26)); k += 36) {
          text += digit(least + ((rest - least) % (36 - least)));
          rest = Math.floor((rest - least) / (36 - least));
        }
        text += digit(rest);
        delta = Math.floor(delta / (done === ascii.length ? 700 : 2));
        delta += Math.floor(delta / ++done);
        for (bias = 0; delta > 455; bias += 36) delta = Math.floor(delta / 35);
        bias += Math.floor((36 * delta) / (delta + 38));
        delta = 0;
      }
      delta++;
      previous = next + 1;
    }
    return `xn--${text}`;
  };

  const isAscii = (label) => !/[^\0-\x7f]/.test(label);
  const isSupported = (label) => isAscii(label) || (PLAIN_LABEL.test(label) && !/^xn--/i.test(label));
  const toAscii = (label) => (isAscii(label) ? label : punycode(label));

  return (text, isSpecial) => {
    if (text[0] === "[") return text.endsWith("]") ? ipv6(text.slice(1, -1)) : null;
    if (!isSpecial) return FORBIDDEN.test(text) ? null : percent.opaque(text);
    const domain = percent.decode(text).normalize();
    if (!domain || FORBIDDEN.test(domain) || /[\0-\x1f%\x7f\ufffd]/.test(domain)) return null;
    if (!domain.split(".").every(isSupported)) {
      throw new RangeError(
        `The host ${guest.quoteText(domain, 100)} is not supported in the sandbox. Supported: ASCII and the common ` +
          "Latin, Cyrillic, Chinese, Japanese and Korean letters. Write others in their xn-- form.",
      );
    }
    const labels = domain.toLowerCase().split(".").map(toAscii);
    const parts = labels.length > 1 && !labels.at(-1) ? labels.slice(0, -1) : labels;
    return /^(\d+|0x[\da-f]*)$/.test(parts.at(-1)) ? ipv4(parts) : labels.join(".");
  };
};
