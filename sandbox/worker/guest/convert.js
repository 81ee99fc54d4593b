// The JSON form of an object that is not plain data: { value }, { json } or { lost }, which says what it is.
(guest) => {
  const { Date, apply, getPrototypeOf, isArray, isErrorLike, isRawJSON, isView, keys } = guest.builtins;
  const { mapForEach, mapGet, mapSet, objectPrototype, setForEach, tagOf } = guest.builtins;
  const MAX_STEPS = 100; // of toJSON returning something that has its own toJSON

  const fromMap = (map) => {
    const fields = { __proto__: null };
    const entries = [];
    let keysAreNames = true;
    mapForEach(map, (value, key) => {
      entries[entries.length] = [key, value];
      const isName = key === null || (typeof key !== "object" && typeof key !== "function" && typeof key !== "symbol");
      if (isName && !(key in fields)) fields[key] = value;
      else keysAreNames = false;
    });
    return keysAreNames ? fields : entries;
  };

  const fromSet = (set) => {
    const items = [];
    setForEach(set, (item) => (items[items.length] = item));
    return items;
  };

  const fromError = (error) => {
    const fields = { __proto__: null, name: error.name, message: error.message };
    fields.cause = error.cause;
    fields.errors = error.errors; // of an AggregateError
    const names = keys(error);
    for (let i = 0; i < names.length; i++) fields[names[i]] = error[names[i]];
    return fields;
  };

  const fromView = (view) => {
    const isDataView = tagOf(view) === "[object DataView]";
    return [...(isDataView ? new Uint8Array(view.buffer, view.byteOffset, view.byteLength) : view)];
  };

  const fromIterator = (iterator, drained) => {
    if (!drained) return [...iterator];
    if (!mapGet(drained, iterator)) mapSet(drained, iterator, [...iterator]);
    return mapGet(drained, iterator);
  };

  const convert = (object, policy, steps = 0) => {
    const form = (value) => ({ __proto__: null, value });
    const lost = (what) => ({ __proto__: null, lost: what });
    const again = (value) => {
      if (typeof value !== "object" || value === null || value === object) return form(value);
      return steps < MAX_STEPS ? convert(value, policy, steps + 1) : lost("an endless chain of toJSON calls");
    };

    if (isRawJSON(object)) return { __proto__: null, json: object.rawJSON };
    const tag = tagOf(object);
    if (tag === "[object Promise]") {
      return policy.awaited ? again(policy.awaited(object)) : lost("a promise (is an `await` missing?)");
    }
    if (tag === "[object Date]") {
      const time = apply(Date.prototype.getTime, object, []);
      if (time !== time) return lost("an invalid Date");
    }
    if (typeof object.toJSON === "function") return again(object.toJSON());
    if (isArray(object) || getPrototypeOf(object) === objectPrototype) return form(object);
    if (isErrorLike(object)) return form(fromError(object));
    if (isView(object)) return form(fromView(object));
    switch (tag) {
      case "[object Map]":
        return form(fromMap(object));
      case "[object Set]":
        return form(fromSet(object));
      case "[object ArrayBuffer]":
        return form(fromView(new Uint8Array(object)));
      case "[object RegExp]":
        return form(`${object}`);
      case "[object Boolean]":
      case "[object Number]":
      case "[object String]":
      case "[object Symbol]":
        return form(object.valueOf());
      case "[object WeakMap]":
      case "[object WeakSet]":
      case "[object AsyncGenerator]":
        return lost(`an ${tag}`);
    }
    const isIterator = typeof object.next === "function" && Symbol.iterator in object;
    return form(isIterator ? fromIterator(object, policy.drained) : object);
  };

  return convert;
};
