// structuredClone.
(guest) => {
  const { Date, Map, Set, defineProperty, getPrototypeOf, isArray, isError, isView, keys, objectPrototype, tagOf } =
    guest.builtins;
  const ERRORS = { __proto__: null, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError };
  const BOXES = [Boolean, Number, String, BigInt];
  const UNCLONEABLE = /Promise|Weak|Symbol|Generator|Iterator|URL|Text(En|De)coder|Intl\./;

  const refuse = (what) => {
    throw Object.assign(new Error(`${what} could not be cloned`), { name: "DataCloneError", code: 25 });
  };

  const define = (object, name, value, enumerable) =>
    defineProperty(object, name, { __proto__: null, value, enumerable, writable: true, configurable: true });

  function structuredClone(root, options = undefined) {
    const copies = new Map();

    const copyFields = (object, copy) => {
      copies.set(object, copy);
      for (const key of keys(object)) {
        // Assigning is quicker, but would run an inherited setter such as __proto__.
        if (key in copy) define(copy, key, clone(object[key]), true);
        else copy[key] = clone(object[key]);
      }
      return copy;
    };

    const copyWhole = (object) => {
      if (object instanceof Date) return new Date(object.getTime());
      if (object instanceof RegExp) return new RegExp(object.source, object.flags);
      if (object instanceof ArrayBuffer) return object.detached ? refuse("A detached ArrayBuffer") : object.slice();
      if (isView(object)) {
        const View = globalThis[object[Symbol.toStringTag]];
        return new View(clone(object.buffer), object.byteOffset, object.length ?? object.byteLength);
      }
      return BOXES.some((Box) => object instanceof Box) ? Object(object.valueOf()) : null;
    };

    const clone = (value) => {
      if (typeof value === "function" || typeof value === "symbol") refuse(`A ${typeof value}`);
      if (typeof value !== "object" || value === null) return value;
      if (copies.has(value)) return copies.get(value);
      if (isArray(value)) return copyFields(value, new Array(value.length));
      if (getPrototypeOf(value) === objectPrototype) return copyFields(value, {});

      let copy;
      if (value instanceof Map) {
        copies.set(value, (copy = new Map()));
        for (const [key, item] of [...value]) copy.set(clone(key), clone(item));
      } else if (value instanceof Set) {
        copies.set(value, (copy = new Set()));
        for (const item of [...value]) copy.add(clone(item));
      } else if (isError(value)) {
        copies.set(value, (copy = new (ERRORS[value.name] ?? Error)(value.message)));
        define(copy, "stack", value.stack, false);
        if ("cause" in value) define(copy, "cause", clone(value.cause), false);
      } else if ((copy = copyWhole(value))) copies.set(value, copy);
      else copy = UNCLONEABLE.test(tagOf(value)) ? refuse(tagOf(value)) : copyFields(value, {});
      return copy;
    };

    const transferred = [...(options?.transfer ?? [])];
    if (!transferred.every((item) => item instanceof ArrayBuffer)) refuse("A transferred value that is no ArrayBuffer");
    const copy = clone(root);
    for (const buffer of transferred) buffer.transfer(0);
    return copy;
  }

  return { structuredClone };
};
