// Writes a value as JSON, with none of JSON.stringify's silent losses.
(guest) => {
  const { LIMIT } = guest;
  const { getPrototypeOf, isArray, isWellFormed, keys, objectPrototype, quote, slice } = guest.builtins;
  const MAX_LABELS = 256;

  class Refusal {
    #brand;
    static is = (thrown) => typeof thrown === "object" && thrown !== null && #brand in thrown;
    message;
    isTooLarge;
    constructor(message, isTooLarge) {
      this.message = message;
      this.isTooLarge = isTooLarge;
    }
  }

  // Throws a Refusal, or whatever a getter or toJSON throws. The policy decides what JSON has no form for:
  //   policy.root: the value's name in messages
  //   policy.lose(message): throws, or lets the part become null
  //   policy.awaited(promise): what to write in its place; without this, a promise is lost
  //   policy.drained: a Map that remembers the items of iterators, if the value may be written again
  //   policy.needsWellFormed: whether to refuse a lone surrogate, which UTF-8 has no form for
  guest.encode = (root, policy) => {
    const ancestors = { __proto__: null };
    const path = { __proto__: null };
    const labels = { __proto__: null }; // rows repeat their keys
    let labelCount = 0;
    let room = LIMIT.PAYLOAD_BYTES;

    const at = (depth) => guest.need("describe").path(policy.root, path, depth);
    const tooLarge = () => new Refusal(`${policy.root} is larger than ${LIMIT.PAYLOAD_BYTES / 2 ** 20} MiB`, true);
    const lose = (what, depth) => {
      policy.lose(`${at(depth)} is ${what}`);
      return "null";
    };

    const { needsWellFormed } = policy;
    const halfCharacter = (where) =>
      new Refusal(
        `${where} holds half of a character (a lone surrogate), as when text is cut in the middle of an emoji. ` +
          "Call toWellFormed() on the string",
        false,
      );

    const write = (value, depth) => {
      switch (typeof value) {
        case "string":
          if (needsWellFormed && !isWellFormed(value)) throw halfCharacter(at(depth));
          return quote(value);
        case "number":
          return value - value === 0 ? `${value}` : lose(`${value}`, depth);
        case "boolean":
        case "bigint":
          return `${value}`;
        case "undefined":
          return "null";
        case "object":
          return value === null ? "null" : writeObject(value, depth);
        default:
          return lose(`a ${typeof value}`, depth);
      }
    };

    const writeObject = (object, depth) => {
      for (let i = 0; i < depth; i++) {
        if (ancestors[i] === object) throw new Refusal(`${at(depth)} is a circular reference to ${at(i)}`, false);
      }
      ancestors[depth] = object;
      let value = object;
      const isPlain = isArray(object) || getPrototypeOf(object) === objectPrototype;
      if (!isPlain || typeof object.toJSON === "function") {
        const form = guest.need("convert")(object, policy);
        if (form.lost) return lose(form.lost, depth);
        if (form.json) return form.json;
        value = form.value;
        if (typeof value !== "object" || value === null) return write(value, depth);
      }
      if (depth >= LIMIT.NESTING) {
        throw new Refusal(`${policy.root} is nested more than ${LIMIT.NESTING} levels deep`, true);
      }

      const names = isArray(value) ? null : keys(value);
      const count = (names ?? value).length;
      const roomBefore = room;
      let text = "";
      for (let i = 0; i < count; i++) {
        const key = names ? names[i] : i;
        const part = value[key];
        let label = ",";
        if (names) {
          if (part === undefined) continue;
          label = labels[key] ?? newLabel(key, depth);
        }
        // The commonest values are written here, as a call would cost more than they do.
        if (typeof part === "number" && part - part === 0) text += label + part;
        else if (typeof part === "string" && (!needsWellFormed || isWellFormed(part))) text += label + quote(part);
        else {
          path[depth] = key;
          room = roomBefore - text.length;
          text += label + write(part, depth + 1);
        }
        if (text.length > roomBefore + 1) throw tooLarge();
      }
      return names ? "{" + slice(text, 1) + "}" : "[" + slice(text, 1) + "]";
    };

    const newLabel = (key, depth) => {
      path[depth] = key;
      if (needsWellFormed && !isWellFormed(key)) throw halfCharacter(`The key of ${at(depth + 1)}`);
      const label = "," + quote(key) + ":";
      if (labelCount++ < MAX_LABELS) labels[key] = label;
      return label;
    };

    const json = write(root, 0);
    // A character takes at most three bytes, so only a long text needs counting.
    const mayBeTooLarge = json.length * 3 > LIMIT.PAYLOAD_BYTES;
    if (mayBeTooLarge && guest.need("describe").utf8Length(json) > LIMIT.PAYLOAD_BYTES) throw tooLarge();
    return json;
  };

  guest.Refusal = Refusal;
};
