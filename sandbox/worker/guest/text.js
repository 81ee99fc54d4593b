// TextEncoder and TextDecoder. They work in chunks, on which the engine's own functions do most of the work.
(guest) => {
  const { isView } = guest.builtins;
  const CHUNK = 8192;
  const REPLACEMENT = 0xfffd;
  const NOT_ASCII = /[^\0-\x7f]/;
  // On the web "latin1" means windows-1252, which has these in place of the controls from 0x80.
  const WINDOWS_1252 = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";

  const fromCodes = (codes) => String.fromCharCode.apply(null, codes);

  // Writes whole characters while they fit.
  const writeUtf8 = (text, bytes) => {
    const [length, room] = [text.length, bytes.length];
    let read = 0;
    let written = 0;
    while (read < length && written < room) {
      const code = text.codePointAt(read);
      if (code < 0x80) bytes[written++] = code;
      else {
        let more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
        if (written + more >= room) break;
        if (more === 3) read++;
        bytes[written++] = (0xff80 >> more) | (code >> (6 * more));
        while (more--) bytes[written++] = 0x80 | ((code >> (6 * more)) & 0x3f);
      }
      read++;
    }
    return { read, written };
  };

  class TextEncoder {
    get encoding() {
      return "utf-8";
    }
    encode(input = "") {
      const text = `${input}`.toWellFormed();
      const bytes = new Uint8Array(guest.need("describe").utf8Length(text));
      writeUtf8(text, bytes);
      return bytes;
    }
    encodeInto(input, bytes) {
      if (!(bytes instanceof Uint8Array)) throw new TypeError("encodeInto writes into a Uint8Array");
      return writeUtf8(`${input}`.toWellFormed(), bytes);
    }
    get [Symbol.toStringTag]() {
      return "TextEncoder";
    }
  }

  // Each reader gives the text and the number of bytes used. It leaves those of a last, unfinished character.
  const readUtf8 = (bytes, invalid) => {
    const raw = fromCodes(bytes);
    if (!NOT_ASCII.test(raw)) return [raw, bytes.length];
    const { length } = bytes;
    const codes = [];
    let used = 0;
    while (used < length) {
      const lead = bytes[used];
      let next = used + 1;
      let code = lead;
      if (lead >= 0xc2 && lead <= 0xf4) {
        const end = used + (lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4);
        // The second byte's range rules out overlong forms, surrogates and all past U+10FFFF.
        let low = lead === 0xe0 ? 0xa0 : lead === 0xf0 ? 0x90 : 0x80;
        let high = lead === 0xed ? 0x9f : lead === 0xf4 ? 0x8f : 0xbf;
        code &= 0x7f >> (end - used);
        for (; next < end && bytes[next] >= low && bytes[next] <= high; low = 0x80, high = 0xbf) {
          code = (code << 6) | (bytes[next++] & 0x3f);
        }
        if (next < end && next === length) break;
        if (next < end) code = invalid();
      } else if (lead >= 0x80) code = invalid();
      codes.push(code);
      used = next;
    }
    return [String.fromCodePoint.apply(null, codes), used];
  };

  const readUtf16 = (bytes, invalid) => {
    let units = new Uint16Array(bytes.slice().buffer, 0, bytes.length >> 1);
    if (units.at(-1) >> 10 === 0xd800 >> 10) units = units.subarray(0, -1);
    const text = fromCodes(units);
    if (!text.isWellFormed()) invalid();
    return [text.toWellFormed(), units.length * 2];
  };

  const readLatin1 = (bytes) => [
    fromCodes(bytes).replace(/[\x80-\x9f]/g, (char) => WINDOWS_1252[char.charCodeAt(0) - 0x80]),
    bytes.length,
  ];

  const ENCODINGS = [
    { name: "utf-8", labels: /^(utf-?8|unicode-1-1-utf-8)$/, read: readUtf8 },
    { name: "utf-16le", labels: /^(utf-16(le)?|ucs-2)$/, read: readUtf16 },
    { name: "windows-1252", labels: /^(l(atin)?1|iso-?8859-1|(us-)?ascii|(windows-|cp)1252)$/, read: readLatin1 },
  ];

  const toBytes = (input) => {
    if (isView(input)) return new Uint8Array(input.buffer, input.byteOffset, input.byteLength);
    if (input instanceof ArrayBuffer) return new Uint8Array(input);
    throw new TypeError("decode needs an ArrayBuffer or a typed array, such as new Uint8Array(bytes)");
  };

  class TextDecoder {
    #encoding;
    #fatal;
    #ignoreBOM;
    #unfinished = [];
    #hasBegun = false;

    constructor(label = "utf-8", options = undefined) {
      this.#encoding = ENCODINGS.find(({ labels }) => labels.test(`${label}`.trim().toLowerCase()));
      if (!this.#encoding) {
        guest.need("locale").unsupported(`The encoding "${label}"`, "utf-8, utf-16le, latin1");
      }
      this.#fatal = !!options?.fatal;
      this.#ignoreBOM = !!options?.ignoreBOM;
    }

    get encoding() {
      return this.#encoding.name;
    }
    get fatal() {
      return this.#fatal;
    }
    get ignoreBOM() {
      return this.#ignoreBOM;
    }

    decode(input = new Uint8Array(), options = undefined) {
      const bytes = toBytes(input);
      const invalid = () => {
        if (this.#fatal) throw new TypeError(`The data is not valid ${this.encoding}`);
        return REPLACEMENT;
      };
      let [unfinished, hasBegun] = [this.#unfinished, this.#hasBegun];
      [this.#unfinished, this.#hasBegun] = [[], false];

      const pieces = [];
      for (let start = 0; start < bytes.length; start += CHUNK) {
        const fresh = bytes.subarray(start, start + CHUNK);
        const chunk = new Uint8Array(unfinished.length + fresh.length);
        chunk.set(unfinished);
        chunk.set(fresh, unfinished.length);
        const [piece, used] = this.#encoding.read(chunk, invalid);
        pieces.push(!hasBegun && !this.#ignoreBOM && piece[0] === "\ufeff" ? piece.slice(1) : piece);
        hasBegun ||= piece !== "";
        unfinished = chunk.subarray(used);
      }

      if (options?.stream) [this.#unfinished, this.#hasBegun] = [unfinished, hasBegun];
      else if (unfinished.length) pieces.push(fromCodes([invalid()]));
      return pieces.join("");
    }
    get [Symbol.toStringTag]() {
      return "TextDecoder";
    }
  }

  return { TextEncoder, TextDecoder };
};
