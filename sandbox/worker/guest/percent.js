// Percent-encoding, with the URL standard's sets.
(guest) => {
  const escapeAscii = (char) => `%${char.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;
  const escapeOne = (char) => (char < "\x80" ? escapeAscii(char) : encodeURIComponent(char.toWellFormed()));
  const encoder = (chars) => {
    const unsafe = new RegExp(`[^ -~]|[${chars}]`, "gu");
    const encode = (text) => text.replace(unsafe, escapeOne);
    // The engine holds all of a replace's matches at once, so a long text goes in pieces.
    return (text) => (text.length < 1000 ? encode(text) : text.replace(/[^]{1,999}/gu, encode));
  };

  // Unlike decodeURIComponent, this keeps a stray % and turns bad UTF-8 into U+FFFD.
  const decode = (text) => {
    try {
      return decodeURIComponent(text);
    } catch (thrown) {
      guest.inspect(thrown);
    }
    const { TextDecoder, TextEncoder } = guest.need("text");
    const bytes = new TextEncoder().encode(text);
    let length = 0;
    for (let i = 0; i < bytes.length; i++) {
      const pair = bytes[i] === 0x25 ? String.fromCharCode(bytes[i + 1], bytes[i + 2]) : "";
      const isEscape = /^[\da-f]{2}$/i.test(pair);
      bytes[length++] = isEscape ? parseInt(pair, 16) : bytes[i];
      if (isEscape) i += 2;
    }
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes.subarray(0, length));
  };

  return {
    opaque: encoder(""),
    fragment: encoder(' "<>`'),
    query: encoder(' "#<>'),
    specialQuery: encoder(" \"#<>'"),
    path: encoder(' "#<>?`{}'),
    userinfo: encoder(' "#<>?`{}/:;=@[\\\\\\]^|'),
    form: (text) => encodeURIComponent(text).replace(/[!'()~]/g, escapeAscii).replaceAll("%20", "+"),
    decode,
  };
};
