// Randomness from the run's seed, by the sfc32 generator. It is not fit for secrets.
(guest) => {
  const { TypeError, exec, isView, slice, tagOf } = guest.builtins;
  const word = (index) => +`0x${slice(guest.seed, index * 8, index * 8 + 8)}` | 0;
  let a = word(0);
  let b = word(1);
  let c = word(2);
  let counter = word(3);

  const next = () => {
    const result = (a + b + counter) | 0;
    counter = (counter + 1) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + result) | 0;
    return result >>> 0;
  };
  for (let i = 0; i < 16; i++) next(); // so that similar seeds part ways

  const hex = (digits) => {
    let text = "";
    while (text.length < digits) text += "0123456789abcdef"[next() & 15];
    return text;
  };

  const crypto = {
    randomUUID: () => `${hex(8)}-${hex(4)}-4${hex(3)}-${"89ab"[next() & 3]}${hex(3)}-${hex(12)}`,
    getRandomValues(array) {
      if (!isView(array) || !exec(/int/i, tagOf(array))) throw new TypeError("getRandomValues needs an integer array");
      const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
      for (let i = 0; i < bytes.length; i++) bytes[i] = next();
      return array;
    },
  };

  return { crypto, random: () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53 };
};
