// Compares text in ICU's root order: by letters, then by accents, then by case.
// A character whose place is not known throws only where it would decide the answer.
(guest) => {
  const { readOptions, reusing, unsupported } = guest.need("locale");
  const MAX_CACHE_BYTES = 8 * 2 ** 20;
  const OPTIONS = {
    numeric: Boolean,
    sensitivity: ["base", "accent", "case", "variant"],
    caseFirst: ["upper", "lower", "false"],
    ignorePunctuation: Boolean,
    usage: ["sort"],
  };

  const range = (first, last) => String.fromCharCode(...Array.from({ length: last - first + 1 }, (_, i) => first + i));
  const PUNCTUATION = "\t\n\v\f\r\x85\u2028\u2029 _-‐‒–—―,;:!¡?¿.·'‹›\"«»()[]{}§¶@*/\\&#%‰•′";
  const SYMBOLS = "`´^¯¨¸°©®←→↑↓+±÷×<=>¬|¦~−∞≤≥★✓";
  const LATIN = "¤¢$£¥₩€₹₽0123456789abcdefghiıjklmnŋopqrstuvwxyzþ";
  const GREEK_AND_CYRILLIC = "αβγδεζηθικλμνξοπρστυφχψωабвгдђеєжзѕиійјклљмнњопрстћуфхцчџшщъыьэюя";
  const HANGUL = range(0x1100, 0x1112) + range(0x1161, 0x1175) + range(0x11a8, 0x11c2);
  // Private characters stand for what has a place in the order but no character of its own.
  const [EMOJI, MIDDLE_SCRIPT, LATE_SCRIPT, UNKNOWN] = "\ue000\ue001\ue002\ue003";
  const LETTERS = PUNCTUATION + SYMBOLS + EMOJI + LATIN + GREEK_AND_CYRILLIC + MIDDLE_SCRIPT + HANGUL + LATE_SCRIPT;
  const ACCENTS =
    "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327\u0328\u0304\u0335\u0309\u031b" +
    "\u0323\u0326\u0331\ue010\ue011\ue012";
  // Characters that sort as others do. The second table's are also variants, which come after the plain form.
  const SPELLINGS = { ø: "o\u0338", đ: "d\u0335", ħ: "h\u0335", ł: "l\u0335" };
  // prettier-ignore
  const VARIANTS = {
    ð: "d\ue010", ß: "s\ue010s", æ: "a\ue010e", œ: "o\ue010e", ґ: "г\ue011", ς: "σ", µ: "μ", "…": "...", "™": "tm",
    "‘": "'\ue010", "’": "'\ue011", "“": '"\ue010', "”": '"\ue011', "„": '"\ue012',
    "\xa0": " ", "\u202f": " ", "‑": "‐", "¹": "1", "²": "2", "³": "3", ª: "a", º: "o",
  };
  const LATE_VARIANTS = "ªº™ς"; // these come after the capitals too, unless caseFirst is set
  const IGNORED = /[\0-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\xad\u200b-\u200f\u2060\ufe00-\ufe0f\ufeff]/;
  const GROUPS = [
    [EMOJI, /\p{Emoji_Presentation}/u],
    [MIDDLE_SCRIPT, /[\u05d0-\u05ea\u0627-\u063a\u0641-\u064a\u0905-\u0939\u0e01-\u0e2e]/], // Hebrew to Thai
    [LATE_SCRIPT, /[ぁ-ゖァ-ヺ一-龥]/],
  ];

  // Weights are characters, so that keys are strings and the engine compares them.
  const unit = String.fromCharCode;
  const weightOf = (letter) => unit(1 + (LETTERS + UNKNOWN).indexOf(letter));
  const [firstSymbol, emoji, zero, unknown] = [SYMBOLS[0], EMOJI, "0", UNKNOWN].map(weightOf);
  const UNSURE = /[\ue000-\uffff]/; // a character with no known place has its group's weight, then two such units

  // A token's weights: [letters, accents, case alone, then case and variant for each value of caseFirst].
  const PLAIN = ["\x01", "a", "a", "a", "c"];
  const weigh = (token) => {
    if (IGNORED.test(token)) return Array(6).fill("");
    if (token === "и\u0306" || token === "И\u0306") token = token.normalize();
    const lower = token.toLowerCase();
    const spelling = SPELLINGS[lower] ?? VARIANTS[lower] ?? lower;
    if (token >= "\ue000" || ![...spelling].every((char) => LETTERS.includes(char) || ACCENTS.includes(char))) {
      const group = token.normalize("NFKD") === token && GROUPS.find(([, members]) => members.test(token));
      const code = token.codePointAt(0);
      const id = unit(0xe000 + (code >> 10), 0xe000 + (code & 1023));
      return [(group ? weightOf(group[0]) : unknown) + id, ...PLAIN];
    }
    const weights = Array(6).fill("");
    const variant = lower in VARIANTS ? 1 : 0;
    for (const char of spelling) {
      const accent = ACCENTS.indexOf(char);
      const isUpper = accent < 0 && token !== lower;
      if (accent < 0) weights[0] += weightOf(char);
      weights[1] += unit(accent + 2);
      if (accent < 0) weights[2] += isUpper ? "c" : "a";
      weights[3] += LATE_VARIANTS.includes(token) ? "e" : (isUpper ? "cd" : "ab")[variant];
      weights[4] += (isUpper ? "cd" : "ab")[variant];
      weights[5] += (isUpper ? "ab" : "cd")[variant];
    }
    return weights;
  };

  const weighNumber = (token) => {
    const digits = token.replace(/^0+/, "");
    return [zero + unit(digits.length) + digits, ...PLAIN];
  };

  // Throws unless the first difference between two keys of letters is between weights of a known order.
  const checkOrder = (first, second, a, b) => {
    let i = 0;
    while (first[i] === second[i]) i++;
    const low = (first < second ? first : second)[i] ?? "";
    const high = (first < second ? second : first)[i];
    if (high >= unknown || (high === emoji && low >= firstSymbol)) {
      unsupported(
        `Ordering ${guest.quoteText(a, 40)} and ${guest.quoteText(b, 40)} by locale`,
        "punctuation, digits, and Latin, Greek, Cyrillic and Korean letters. For other text, compare with < and >",
      );
    }
  };

  // A sort compares each text many times. One budget serves all collators.
  const caches = new Set();
  let cachedBytes = 0;
  const cached = (makeKey) => {
    const cache = new Map();
    const add = (text) => {
      const key = makeKey(text);
      if ((cachedBytes += 100 + text.length + key.length) > MAX_CACHE_BYTES) {
        for (const full of caches) full.clear();
        caches.clear();
        cachedBytes = 0;
      }
      caches.add(cache.set(text, key));
      return key;
    };
    return (text) => cache.get(text) ?? add(text);
  };

  const collator = (locales, given) => {
    const { numeric, sensitivity = "variant", caseFirst, ignorePunctuation } = readOptions(locales, given, OPTIONS);
    // After an l, a middle dot is an accent, which the tables do not cover.
    const tokens = new RegExp(`${numeric ? "\\d+|" : ""}[иИ]\u0306|[lL]·|[^]`, "gu");
    const known = { __proto__: null };
    const weightsOf = (token) => {
      if (numeric && token[0] >= "0" && token[0] <= "9") return weighNumber(token);
      const weights = weigh(/^l·/i.test(token) ? UNKNOWN : token);
      const isDropped = ignorePunctuation && weights[0] && weights[0] < firstSymbol;
      return (known[token] = isDropped ? weigh("\0") : weights);
    };
    const keyOf = (text, level) => {
      const found = text.normalize("NFD").match(tokens) ?? [];
      for (let i = 0; i < found.length; i++) found[i] = (known[found[i]] ?? weightsOf(found[i]))[level];
      return found.join("");
    };

    const caseLevel = { lower: 4, upper: 5 }[caseFirst] ?? 3;
    const levels = { base: [], accent: [1], case: [2], variant: [1, caseLevel] }[sensitivity];
    const tieSign = sensitivity === "case" && caseFirst === "upper" ? -1 : 1;
    let hasMetUnsure = false;
    const letterKey = cached((text) => {
      const key = keyOf(text, 0);
      hasMetUnsure ||= UNSURE.test(key);
      return key;
    });
    const tieKey = cached((text) => levels.map((level) => keyOf(text, level)).join("\0"));

    const compare = (left, right) => {
      const a = `${left}`;
      const b = `${right}`;
      if (a === b) return 0;
      let first = letterKey(a);
      let second = letterKey(b);
      if (first !== second) {
        if (hasMetUnsure) checkOrder(first, second, a, b);
        return first < second ? -1 : 1;
      }
      first = tieKey(a);
      second = tieKey(b);
      return first === second ? 0 : first < second ? -tieSign : tieSign;
    };
    return { compare };
  };

  const collatorFor = reusing(collator);
  const usual = collator();
  return (locales, options) => (locales === undefined && !options ? usual : collatorFor(locales, options));
};
